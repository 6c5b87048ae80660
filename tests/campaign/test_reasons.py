from gemmfuzz.campaign.reasons import Reasons
from gemmfuzz.campaign.tally import Tally
from gemmharness.model import Verdict
from gemmharness.operators.gemm import Case

CASE = Case(m=1, n=1, k=1)
SKIPS = [Verdict("skipped", why) for why in ("rare", "rare", "needs 1.5 GiB", "needs 900 MiB", "needs 1,000 bytes")]


def test_a_rare_reason_that_comes_first_does_not_hide_the_commonest():
    whole = Tally()
    for verdict in SKIPS:
        part = Tally()
        part.count(CASE, verdict)
        whole.add(part)
    assert whole.reasons.commonest("skipped") == ("needs 1.5 GiB", 3)


def test_verdicts_and_lines_of_source_are_counted_apart():
    reasons = Reasons()
    for kind, line in (("refused", 7), ("refused", 12), ("refused", 12), ("error", 7), ("error", 7)):
        reasons.count(kind, f"assertion (a.py, line {line})")
    assert reasons.commonest("refused") == ("assertion (a.py, line 12)", 2)
    assert reasons.commonest("error") == ("assertion (a.py, line 7)", 2)
