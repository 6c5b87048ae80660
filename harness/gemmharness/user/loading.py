"""Importing a user's file, which only a worker does, and finding the function in it."""

import ast
import importlib
import importlib.util
import os
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

from gemmharness.backends.cache import cache_folders
from gemmharness.model import BadInput, CannotTest, unknown
from gemmharness.user import cuda
from gemmharness.user.declaration import ATTRIBUTE
from gemmharness.user.lines import is_a_library

importing = False  # whether a user's file is being imported just now

_CONSTANTS = range(2, 1 << 16)


def targets(path: str, name: str) -> dict[str, Callable[..., Any]]:
    """The named one, or with no name all that the file has."""
    scope, file = vars(_import(Path(path))), Path(path).name
    marked = {key: value for key, value in scope.items() if ATTRIBUTE in getattr(value, "__dict__", ())}
    if name in marked:
        return {name: marked[name]}
    if not marked or name in scope:
        raise BadInput(
            f"{f'{name} in {file} has no' if name in scope else f'{file} has no function with'} @gemmfuzz.target"
        )
    if name:
        raise unknown("function", name, marked)
    return marked


def module_name(path: Path) -> tuple[Path, str]:
    """The folder to import it from, and its name there. That is dotted for a file in a package."""
    folder, parts = path.parent, [] if path.stem == "__init__" else [path.stem]
    while (folder / "__init__.py").exists() and folder.name.isidentifier():
        folder, parts = folder.parent, [folder.name, *parts]
    return folder, ".".join(parts)


def sources(path: str) -> list[str]:
    """For a file that has been imported: itself, and the modules, libraries and CUDA sources that are not installed."""
    named = (module for name, module in [*sys.modules.items()] if not is_a_library(name) and name[:2] != "__")
    modules = {getattr(module, "__dict__", {}).get("__file__") for module in named}
    with open("/proc/self/maps", encoding="utf-8", errors="surrogateescape") as maps:
        mapped = {line.rstrip("\n").split(maxsplit=5)[-1] for line in maps if ".so" in line}
    installed = (os.path.join(each, "") for each in (sys.prefix, sys.base_prefix, "/usr", "/lib", "/lib64"))
    ours = tuple({*installed, *(f"{each}/" for each in cache_folders())})
    found = (x for x in {*modules, *mapped, *cuda.SOURCES} if isinstance(x, str) and os.path.isfile(x))
    others = (each for each in found if not each.startswith(ours) and "-packages/" not in each)
    return sorted({path, *others}, key=os.path.basename)


def constants(path: str) -> tuple[int, ...]:
    nodes = (node.value for node in ast.walk(ast.parse(Path(path).read_bytes())) if isinstance(node, ast.Constant))
    return tuple(sorted({value for value in nodes if type(value) is int and value in _CONSTANTS}))


def described(error: BaseException, path: str) -> str:
    """On one line, with the last line of the user's file that it passed through."""
    ours = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename == path]
    lines = [line.strip() for line in str(error).splitlines() if line.strip(" ^")] or [(ours and ours[-1].line) or ""]
    # Triton's CompilationError quotes the source, and ends with what is wrong.
    message = lines[-1] if type(error).__module__.startswith("triton.compiler") else lines[0]
    kind = "" if isinstance(error, BadInput) else f"{type(error).__name__}: "
    return f"{kind}{message}"[:200] + (f" ({Path(path).name}, line {ours[-1].lineno})" if ours else "")


def _import(path: Path) -> ModuleType:
    global importing
    folder, name = module_name(path)
    sys.path.insert(0, str(folder))
    sys.argv[:] = [str(path)]
    importing = True
    try:
        return importlib.import_module(name) if folder != path.parent else _import_alone(path, name)
    except ModuleNotFoundError as error:
        raise CannotTest(f"{path.name} cannot be imported here: {described(error, str(path))}") from None
    except (Exception, SystemExit) as error:
        raise BadInput(f"{path.name} cannot be imported: {described(error, str(path))}") from None
    finally:
        importing = False


def _import_alone(path: Path, name: str) -> ModuleType:
    name = f"{name}_target" if name in sys.modules else name
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    # Not from bytecode, which goes by size and whole seconds, and so can miss an edit.
    exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), vars(module))
    return module
