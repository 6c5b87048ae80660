"""Whether an exception from a user's function declines the case, or shows a bug in it."""

import builtins
import dis
import os
import sys
from types import TracebackType

from gemmharness.errors import CannotTest, Refused, TargetFault
from gemmharness.own.lines import is_a_library
from gemmharness.own.loading import described
from gemmharness.targets.exceptions import MISFITS, meaning

_CHECKS = (ValueError, RuntimeError, AssertionError)  # what a framework raises for an argument that it does not take
# These have the type of a check, but are none.
_MISHAPS = (*MISFITS, "cannot reshape array", "is invalid for input of size", "INTERNAL ASSERT FAILED", "PassManager")
_CALLS = ("CALL", "PRECALL", "BINARY_OP")


def outcome(error: BaseException, path: str, *, on_gpu: bool) -> Exception:
    """`path` is the function's file."""
    message, cause = described(error, path), _unwrapped(error)
    if isinstance(cause, ImportError) or (isinstance(cause, OSError) and "shared object file" in str(cause)):
        return CannotTest(f"{os.path.basename(path)} cannot run here: {message}")
    meant = meaning(error, message, launches=on_gpu)
    if not isinstance(meant, Refused) or _is_deliberate(cause):
        return meant
    what = f"{type(error).__name__} in {os.path.basename(path)}"
    return TargetFault(what, fatal=False, detail=message.partition(": ")[2])


def _unwrapped(error: BaseException) -> BaseException:
    """Triton raises an error of its own for whatever it meets in a kernel."""
    while type(error).__name__ in ("CompilationError", "InterpreterError") and error.__context__:
        error = error.__context__
    return error


def _is_deliberate(error: BaseException) -> bool:
    last = error.__traceback__
    while last and last.tb_next:
        last = last.tb_next
    if last is None or isinstance(error, SystemExit):
        return True
    module = last.tb_frame.f_globals.get("__name__")
    code = [each for each in dis.get_instructions(last.tb_frame.f_code) if each.offset <= last.tb_lasti]
    if code and code[-1].opname == "RAISE_VARARGS" and not is_a_library(module):
        return True
    if isinstance(error, RecursionError) or any(text in str(error) for text in _MISHAPS):
        return False
    if type(error).__name__ in ("OutOfResources", "CompileTimeAssertionFailure"):  # Triton's
        return True
    if not isinstance(error, _CHECKS) or _is_standard(module):
        return False
    return is_a_library(module) or _calls_an_extension(last, code)


def _calls_an_extension(last: TracebackType, code: list[dis.Instruction]) -> bool:
    """Compiled code leaves no frame, so this goes by the name with which the call starts: `np`, and not `int`."""
    if not code or not code[-1].opname.startswith(_CALLS):
        return False
    loads = (each for each in code if each.opname == "LOAD_GLOBAL" and _start(each) == _start(code[-1]))
    if (name := next((each.argval for each in loads), None)) is None:
        return True
    callee = last.tb_frame.f_globals.get(name, getattr(builtins, name, None))
    return not _is_standard(getattr(callee, "__module__", None) or getattr(callee, "__name__", None))


def _start(instruction: dis.Instruction) -> object:
    return instruction.positions and (instruction.positions.lineno, instruction.positions.col_offset)


def _is_standard(module: object) -> bool:
    return str(module).partition(".")[0] in sys.stdlib_module_names
