"""What a campaign leaves behind."""

import json
from dataclasses import replace
from itertools import pairwise

import pytest

from gemmfuzz.space import only
from gemmfuzz.space.bands import Band
from gemmfuzz.space.boundaries import Edge
from gemmfuzz.store import files
from gemmfuzz.store.record import MAX_SAMPLES, Record
from gemmharness.model import HOST, BadInput, Description
from gemmharness.targets import Spec
from gemmharness.targets.planted import DOMAIN
from records import records_in

DEMO = Spec("demo")


def begin(spec=DEMO, domain=DOMAIN, clauses=(), versions=None):
    description = Description(
        device=HOST, domains=(domain,), page=4096, free_memory=0, names_kernels=False, term_seconds=0, makes="nothing",
        product_seconds=0, entry_points={}, interface=None, max_span=0, versions=versions or {"device": "a processor"},
    )  # fmt: skip
    return Record.begin(spec, description, only.narrow([domain], only.parse(clauses)), 7)


def test_a_record_is_read_as_it_was_last_saved(tmp_path):
    record = begin(Spec("blas", "/lib/caf\udce9/libblas.so.3"), clauses=["dtype=i8", "batch=1"])
    record.save(tmp_path)
    record.sample(1.5, 10, 20, 3, 1)
    record.grid["a", Band("stride", "ld", ("lda",), Edge(1 << 31, "elements")), "i8", "failed"] += 2
    record.stop_reason = "time"
    record.save(tmp_path)
    assert records_in(tmp_path) == [record]
    assert record.searched.sizes == {"i8": {"a": [1], "b": [1], "c": [4], "d": [4], "bias": [4], "aux": [1]}}
    assert (record.searched.max_batch, record.takes.max_batch) == (1, DOMAIN.max_batch)
    assert "bias" not in record.takes.sizes["c64"]


def test_campaigns_share_a_corpus_and_replay_sees_none_of_them(tmp_path):
    assert records_in(tmp_path) == []
    first, second = begin(), begin()
    second = replace(second, name=f"0{second.name}")
    second.save(tmp_path), first.save(tmp_path)
    (tmp_path / "campaigns" / f".{first.name}.123").write_text("{")
    assert records_in(tmp_path) == [first, second]
    assert begin().name != begin().name
    assert list(files.json_files(tmp_path)) == []


def test_days_of_history_stay_small_and_even(tmp_path):
    record, end = begin(), 3 * 86_400
    for seconds in range(0, end + 1, 5):
        record.sample(seconds, seconds * 1000, seconds // 9, 0, 0)
    times = [each.seconds for each in record.history]
    assert (times[0], times[-1]) == (0, end)
    assert len(times) <= MAX_SAMPLES
    assert max(later - earlier for earlier, later in pairwise(times)) < end / 40
    assert record.save(tmp_path).stat().st_size < 16_000


@pytest.mark.parametrize(
    "damage",
    [
        *(b"", b"[]", b"\xff\xfe\xfd", b"<<<<<<< HEAD", b"[" * 100_000),
        *({"format": 3}, {"label": None}, {"started": "today"}, {"started": "0001-01-01T00:00+05:00"}, {"seed": -1}),
        *({"history": [[1, 2]]}, {"history": [[float("nan"), 1, 1, 1, 1]]}, {"history": [[2] * 5, [1] * 5]}),
        *({"grid": {"a": []}}, {"grid": [["a", {"product": "none"}, "f32", "passed", 1]]}, {"takes": {}}),
        {"takes": {"sizes": {"f32": {"a": [0]}}, "max_int": 1, "max_batch": 1, "kinds": {}}},
    ],
    ids=lambda damage: repr(damage)[:40],
)
def test_a_damaged_record_is_named(tmp_path, damage):
    path = begin().save(tmp_path)
    path.write_bytes(
        damage if isinstance(damage, bytes) else json.dumps(json.loads(path.read_text()) | damage).encode()
    )
    with pytest.raises(BadInput, match=path.name):
        records_in(tmp_path)
