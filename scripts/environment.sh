# Sourced by the other scripts. `environment EXTRA...` sets $python to an interpreter that has gemmfuzz and its needs.
# That is .venv in the checkout, made on first use; or $GEMMFUZZ_PYTHON, in which nothing is installed.

root=$(CDPATH='' cd -- "$(dirname -- "$(readlink -f -- "$0")")/.." && pwd)

give_up() {
    echo "gemmfuzz: $1" >&2
    exit 3
}

find_python() {
    for name in python3 python3.13 python3.12 python3.11 python3.14 python; do
        if "$name" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
            echo "$name"
            return
        fi
    done
    give_up "Python 3.11 or later is needed, and none is on PATH"
}

# Prints cuda12 or cuda13 where an NVIDIA driver is installed.
cuda_extra() {
    "$1" - <<'PYTHON'
import ctypes

version = ctypes.c_int()
try:
    ctypes.CDLL("libcuda.so.1").cuDriverGetVersion(ctypes.byref(version))
except OSError:
    pass
if version.value >= 12000:
    print("cuda13" if version.value >= 13000 else "cuda12")
PYTHON
}

environment() {
    [ "$(uname -s)" = Linux ] || give_up "gemmfuzz runs on Linux only"
    if [ -n "${GEMMFUZZ_PYTHON:-}" ]; then
        python=$GEMMFUZZ_PYTHON
        export PYTHONPATH="$root/fuzz:$root/harness${PYTHONPATH:+:$PYTHONPATH}"
        return
    fi
    python=$root/.venv/bin/python
    if ! "$python" -c 'import importlib.util as u, sys; sys.exit(not u.find_spec("pip"))' 2>/dev/null; then
        base=$(find_python) || exit
        echo "gemmfuzz: making $root/.venv" >&2
        "$base" -m venv --clear "$root/.venv" >&2 || give_up "could not make $root/.venv (Debian needs python3-venv)"
    fi
    # One stamp for each extra, so that a script never installs what another already has.
    state=$( (echo "$root" && cat "$root/pyproject.toml") | cksum)
    for extra in base "$@" $(cuda_extra "$python"); do
        stamp=$root/.venv/installed-$extra
        [ "$(cat "$stamp" 2>/dev/null)" != "$state" ] || continue
        echo "gemmfuzz: installing the $extra dependencies" >&2
        [ "$extra" = base ] && wanted=. || wanted=".[$extra]"
        (cd "$root" && "$python" -m pip install --quiet --disable-pip-version-check --editable "$wanted" >&2) ||
            give_up "pip could not install the $extra dependencies"
        echo "$state" >"$stamp"
    done
}
