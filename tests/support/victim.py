"""gemmfuzz's command line, which signals its own process group at a chosen moment and says what it was doing.

Usage: victim.py PHASE EVENTS DELAY SIGNAL ARGUMENT...   The signal comes DELAY seconds after so many events of a phase.
"""

import os
import signal
import sys
import threading
from collections import Counter

PHASES = ("saving", "verifying", "shrinking", "search", "start-up")  # where they overlap, the first counts
_MOST_STEPS = 30  # of the search, after which it stops waiting for the phase

phase, events, delay, number = sys.argv[1], int(sys.argv[2]), float(sys.argv[3]), int(sys.argv[4])
inside, seen, armed = Counter({"start-up": 1}), Counter(), threading.Lock()


def strike():
    os.write(2, f"\nstruck in {next(each for each in PHASES if inside[each])}\n".encode())
    os.killpg(os.getpid(), number)


def event(name):
    seen[name] += 1
    if ((name, seen[name]) == (phase, events) or seen["step"] + seen["search"] == _MOST_STEPS) and armed.acquire(
        blocking=False
    ):
        if not delay:
            return strike()
        timer = threading.Timer(delay, strike)
        timer.daemon = True
        timer.start()
    return None


def watch(owner, attribute, *, during=None, counts=None):
    original = getattr(owner, attribute)

    def tracked(*arguments, **options):
        inside[during] += 1
        try:
            if counts == "search":
                inside["search"] = 1
                event("step" if inside["shrinking"] else "search")
            elif counts and inside[counts]:
                event(counts)
            return original(*arguments, **options)
        finally:
            inside[during] -= 1

    setattr(owner, attribute, tracked)


def audit(name, arguments):
    """Each of these comes just before the file is made, renamed or removed."""
    if name in ("open", "os.rename", "os.remove", "os.rmdir") and inside["saving"] and "corpus" in str(arguments[0]):
        event("saving")


def main():
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job ignores it
    event("start-up")
    from gemmfuzz import cli
    from gemmfuzz.campaign import Campaign
    from gemmfuzz.campaign.state import State
    from gemmfuzz.repro import verify
    from gemmfuzz.store.corpus import Corpus
    from gemmfuzz.triage.triage import Triage
    from gemmharness.harness import Harness

    watch(State, "absorb", counts="search")
    watch(Triage, "examine", during="shrinking")
    watch(Harness, "run", counts="shrinking")
    watch(verify, "verify", during="verifying", counts="verifying")
    if phase == "saving" and events % 4 < 2:  # or the many kept cases would take all the blows
        watch(Campaign, "_save", during="saving")
    for name in ("add_pending", "drop_pending", "add_finding", "add_reproducers", "amend", "supersede"):
        watch(Corpus, name, during="saving")
    sys.addaudithook(audit)
    del sys.argv[1:5]
    cli.main()


main()
