"""What the call does wrong, as a predicate: which elements are bad, and where stray accesses land."""

from gemmharness.model import BANDS, Call, Fault, Mismatch, Observation, Tensor, ceil_div, fault_words


def effects(case: Call, seen: Observation) -> list[str]:
    if seen.hung_for is not None:
        return ["never returns"]
    if seen.fault:
        return [_fault(seen.fault)]
    bad = (_elements(case.tensor(each.operand), each) for each in (seen.wrong, *seen.changed) if each)
    strays = ("writes outside its output" if each.ring else f"writes {each.first}" for each in seen.strays)
    return list(dict.fromkeys((*bad, *strays)))


def _fault(fault: Fault) -> str:
    if fault.at:
        return f"{fault.access or 'touche'}s {fault.at}"
    if fault.source:
        return f"{'returns' if fault.what.isupper() else 'raises'} {fault.what}"
    return f"ends with {fault_words(fault.what, '')}"


def _elements(operand: Tensor, bad: Mismatch) -> str:
    name = operand.title
    said = (
        "changes {}"
        if operand.role == "input"
        else "never writes {}"
        if bad.unwritten == bad.count
        else "gets {} wrong"
    )
    if bad.total < operand.elements:  # only its windows were checked
        return said.format(name) + ("" if bad.count == bad.total else f" from {bad.element} on")
    if bad.count in (1, bad.total):
        return said.format(name if bad.count == bad.total else bad.element)
    if not bad.row_bands:
        return said.format(f"{bad.count:,} elements of {name}") + f", from {bad.element} on"
    rows = _lines("row", bad.row_bands, operand.shape[0])
    columns = f", {_lines('column', bad.column_bands, operand.shape[1])}" if operand.dims[1].kind == "ld" else ""
    entries = "" if bad.member is None else f", from batch entry {bad.member:,} on"
    return said.format(f"{bad.count:,} elements of {name} (within {rows}{columns}{entries})")


def _lines(word: str, bands: tuple[int, ...], size: int) -> str:
    hit = [index for index, count in enumerate(bands) if count]
    first, last = ceil_div(hit[0] * size, BANDS), ceil_div((hit[-1] + 1) * size, BANDS) - 1
    return f"{word} {first:,}" if first == last else f"{word}s {first:,} to {last:,}"
