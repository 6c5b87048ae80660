"""Where the bad elements lie, and where stray accesses landed."""

from gemmfuzz.findings.failure import Failure
from gemmharness.model import BANDS, Mismatch, Tensor, ceil_div


def where(failure: Failure) -> list[str]:
    seen = failure.verdict.observation
    sentences = [_elements(failure.case.tensor(each.operand), each) for each in (seen.wrong, *seen.changed) if each]
    if seen.fault and seen.fault.at:
        sentences.append(f"A stray {seen.fault.access or 'access'} lands {seen.fault.at}.")
    for stray in seen.strays:
        sentences.append(
            f"A stray write lands {stray.first}{', or a whole number of rings away' if stray.ring else ''}."
        )
    return sentences


def _elements(operand: Tensor, bad: Mismatch) -> str:
    name = operand.title
    what = "changed" if operand.role == "input" else "never written" if bad.unwritten == bad.count else "wrong"
    if bad.total < operand.elements:
        which = "Every element" if bad.count == bad.total else f"From {bad.element} on, part"
        return f"{which} of {name} is {what}, as far as it was checked: near its ends and the edges."
    if bad.count == 1 < bad.total:
        return f"Only {bad.element} is {what}."
    if bad.count == bad.total:
        return f"All of {name} is {what}."
    rows = _lines("row", bad.row_bands, operand.shape[0])
    columns = f" and {_lines('column', bad.column_bands, operand.shape[1])}" if operand.dims[1].kind == "ld" else ""
    entries = "" if bad.member is None else f", from batch entry {bad.member:,} on"
    return f"{bad.count:,} elements of {name} are {what}, within {rows}{columns}{entries}."


def _lines(word: str, bands: tuple[int, ...], size: int) -> str:
    hit = [index for index, count in enumerate(bands) if count]
    first, last = ceil_div(hit[0] * size, BANDS), ceil_div((hit[-1] + 1) * size, BANDS) - 1
    return f"{word} {first:,}" if first == last else f"{word}s {first:,} to {last:,}"
