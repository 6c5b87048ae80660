"""A library with several bugs, and what must be true of a corpus however its campaign ended."""

import os
import re
from pathlib import Path

import kernels
from gemmfuzz.corpus import Corpus
from gemmfuzz.record import load_records
from gemmfuzz.repro.programs import Program, forms

THREE_BUGS = """
    if (!g.transb) g.b += ((long long)(int)(j * g.ldb) - j * g.ldb) * size;
    if (g.k > 40 && g.beta == 2) g.k -= g.k % 4;
    right(g, i, j);
    if (last && g.m % 4 == 3) touch(g.c + g.ldc * g.n * size);"""


def build_gated(folder: Path, *, when: str) -> str:
    """A library that is wrong from m = 3. A call that meets the condition waits for as long as `gate` is in the folder.

    Its worker leaves its pid in `waiting`.
    """
    body = f"""
        int access(const char *, int), usleep(int), getpid(void), creat(const char *, int), close(int);
        int dprintf(int, const char *, ...), rename(const char *, const char *);
        if (last && ({when}) && !access("{folder}/gate", 0) && access("{folder}/waiting", 0)) {{
            int file = creat("{folder}/arriving", 0644);
            dprintf(file, "%d", getpid()), close(file), rename("{folder}/arriving", "{folder}/waiting");
            while (!access("{folder}/gate", 0)) usleep(10000);
        }}
        if (g.m < 3) right(g, i, j);"""
    return str(kernels.build("gated", folder, body=body))


def reported(output: str) -> list[str]:
    return re.findall(r"^(?:FINDING|KNOWN) (\S+):", output, re.MULTILINE)


def whole(root: Path) -> Corpus:
    """Reads every file, and raises if any is damaged, or if a finding lacks its reproducer."""
    corpus = Corpus(root)
    load_records(root)
    for finding in corpus.findings:
        for form in finding.reproducers or forms(finding)[:1]:
            text = corpus.path(finding).with_name(Program.of(finding, form).file).read_text()
            assert text.splitlines()[-1] == Program.of(finding, form).source().splitlines()[-1], finding.id
            assert "The bug does not show." in text, finding.id
    for parent, _, names in os.walk(root):
        assert all(name.startswith(".") or os.path.getsize(os.path.join(parent, name)) for name in names)
    return corpus
