"""Libraries for campaigns that are cut short, and what must be true of a corpus however its campaign ended."""

import json
import os
import re
from contextlib import contextmanager
from pathlib import Path

import kernels
from gemmfuzz.repro.programs import Program, forms
from gemmfuzz.store.corpus import DEFAULT, Corpus
from processes import wait_until
from records import records_in

THREE_BUGS = """
    if (!g.transb) g.b += ((long long)(int)(j * g.ldb) - j * g.ldb) * size;
    if (g.k > 40 && g.beta == 2) g.k -= g.k % 4;
    right(g, i, j);
    if (last && g.m % 4 == 3) touch(g.c + g.ldc * g.n * size);"""


class Gated:
    """A library that a test steers by files. Its first bug is met only by the case that it puts in the corpus."""

    TITLE = "Unwritten output that depends on m"

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        body = """
            int access(const char *, int), usleep(int), getpid(void), open(const char *, int, ...), close(int);
            int dprintf(int, const char *, ...), file;
            const int held = last && (!access("@/any", 0) || (g.m == 777 && g.k < 300 && !access("@/shrinking", 0)));
            if (held && (file = open("@/waiting", CREATE, 0644)) >= 0) {
                dprintf(file, "%d", getpid()), close(file);
                while (access("@/released", 0)) usleep(20000);
            }
            if (last && g.alpha == 2 && !access("@/second", 0)) store(g.dtype, (char *)g.b, 7);
            if (g.m != 777) right(g, i, j);"""
        body = body.replace("CREATE", str(os.O_WRONLY | os.O_CREAT | os.O_EXCL)).replace("@", str(folder))
        self.spec = kernels.build("gated", folder, body=body)
        (folder / DEFAULT / "cases").mkdir(parents=True)
        (folder / DEFAULT / "cases" / "mine.json").write_text('{"m": 777, "n": 1, "k": 300}')

    def hold(self, call: str) -> None:
        """The next worker to make `any` call, or one of `shrinking`, waits in it."""
        (self._folder / call).touch()
        (self._folder / "waiting").unlink(missing_ok=True)

    def held(self) -> int:
        """Waits for that worker, and gives its pid."""
        waiting = self._folder / "waiting"
        wait_until(lambda: waiting.exists() and waiting.read_text())
        return int(waiting.read_text())

    def release(self) -> None:
        (self._folder / "released").touch()

    def add_second_bug(self) -> None:
        (self._folder / "second").touch()


@contextmanager
def campaign(cli, *arguments):
    """A run with `--json`, which a failing test does not leave behind."""
    with cli.start("run", *arguments, "--timeout", "1h", "--seed", 1, "--json", start_new_session=True) as process:
        try:
            yield process
        finally:
            process.kill()


def read_until(process, start: str) -> str:
    line = next((line for line in process.stderr if line.startswith(start)), None)
    assert line, f"it ended without printing {start}"
    return line


def result_of(process, status: int) -> dict:
    out, err = process.communicate(timeout=300)
    assert (process.returncode, bool(out), "Traceback" in err) == (status, True, False), err
    return json.loads(out) | {"said": err}


def reported(output: str) -> list[str]:
    return re.findall(r"^(?:FINDING|KNOWN) (\S+):", output, re.MULTILINE)


def whole(root: Path) -> Corpus:
    """Reads every file, and raises if any is damaged, or if a finding lacks its reproducer."""
    corpus = Corpus(root)
    records_in(root)
    for finding in corpus.findings:
        for form in forms(finding)[:1]:
            text = corpus.path(finding).with_name(Program.of(finding, form).file).read_text()
            assert text.splitlines()[-1] == Program.of(finding, form).source().splitlines()[-1], finding.id
            assert "if the bug shows" in text, finding.id
    for parent, _, names in os.walk(root):
        assert all(name.startswith(".") or os.path.getsize(os.path.join(parent, name)) for name in names)
    return corpus
