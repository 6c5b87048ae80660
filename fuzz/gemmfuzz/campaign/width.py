"""How many searches a campaign runs on one device, unless its user says. One leaves a GPU mostly idle."""

import os
from contextlib import suppress
from dataclasses import replace

from gemmfuzz.store.corpus import Corpus
from gemmharness.guard.admission import Admission
from gemmharness.harness import Harness
from gemmharness.model import GIB, Call, Skipped

_MOST = 3  # with more, triage waits too long for its turns on the GPU
_CORES, _MEMORY = 4, 9 * GIB  # for each, and for triage. With less memory, rings are mapped again and again


def searches(corpus: Corpus, harness: Harness) -> int:
    """A user's function needs the idle cores to compile, and a framework the memory for its copies.

    No case of the user's may be skipped for a smaller share.
    """
    whole, target = harness.admission, harness.description
    shares = min(len(os.sched_getaffinity(0)) // _CORES, whole.memory // _MEMORY, _MOST + 1)
    if whole.device.is_host or target.interface or target.makes != "nothing" or shares < 3:
        return 1
    own = (line.case() for line in corpus.given)
    large = [case for case in own if case.span > GIB and _admits(whole, case)]
    while shares > 2 and not all(_admits(replace(whole, memory=whole.memory // shares), case) for case in large):
        shares -= 1
    return shares - 1


def _admits(admission: Admission, case: Call) -> bool:
    with suppress(Skipped):
        return bool(admission.admit(case))
    return False
