"""Triton's autotuners: found wherever a user keeps them, and held to each configuration in turn."""

import functools
import shutil
import sys

import pytest

from conftest import ROOT
from gemmharness.model import Refused
from gemmharness.user import tuners
from gemmharness.user.configs import Configs

triton = pytest.importorskip("triton")


@pytest.fixture
def tuned(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "tests" / "data" / "user")
    yield __import__("tuned")
    del sys.modules["tuned"]


@pytest.mark.parametrize(
    ("source", "names"),
    [
        ("def f(m): return m", []),
        ("from tuned import launch\ndef f(m): launch(m)", ["main"]),
        ("def f(m): tuned.launch(m)", ["main"]),
        ("def f(m): [tuned.reduce.run(x) for x in m]", ["reduce"]),
        ("def f(m): tuned.Layer.forward(m)", ["reduce"]),
        ("layer = tuned.Layer()\ndef f(m): layer.forward(m)", ["reduce"]),
        ("table = {0: tuned.main, 1: tuned.reduce}\ndef f(m): table[m].run(m)", ["main", "reduce"]),
        ("import contextlib\n@contextlib.contextmanager\ndef f(m): yield tuned.launch(m)", ["main"]),
        ("g = functools.cache(functools.partial(tuned.launch))\ndef f(m): g(m)", ["main"]),
    ],
)
def test_an_autotuner_is_found_through_its_authors_code(tuned, source, names):
    exec(source, scope := {"__name__": "mine", "tuned": tuned, "functools": functools})
    assert list(tuners.reached(scope["f"])) == names


def test_several_are_held_to_each_configuration_and_time_none(tuned):
    held = {"main": tuners.autotuner(tuned.main), "reduce": tuned.reduce}
    every, unheld = Configs(tuners=held), set()
    for algo in every.algos:
        with tuners.pinned(every.choices(algo), unheld):
            tuned.launch(1)
            tuned.Layer.forward(1)
    wanted = {(name, block, kind) for name, block in (("main", 16), ("main", 64), ("reduce", 8)) for kind in "xy"}
    assert (set(tuned.launched), len(every.algos), unheld) == (wanted, 4, set())
    assert [(len(each.configs), each.cache) for each in held.values()] == [(4, {}), (2, {})]
    with tuners.pinned({}, unheld):
        tuned.launch(1)
    assert (tuned.launched[-1], unheld) == (("main", 16, "x"), {"main"})


@pytest.mark.parametrize("made", [lambda config: config, lambda config: triton.Config(config.kwargs, num_stages=1)])
def test_a_pruner_may_rule_a_configuration_out_or_adjust_it(tuned, made):
    tuner = tuned.tuned(
        "k", (16, 64), lambda every, given, **_: [made(x) for x in every if x.kwargs["BLOCK"] <= given["m"]]
    )
    with tuners.pinned({tuner: tuner.configs[-1]}, set()):
        tuner.run(64)
        with pytest.raises(Refused, match="early_config_prune"):
            tuner.run(32)
    assert tuned.launched == [("k", 64, "y")]


TARGET = """
import sys
import gemmfuzz, tuned

@gemmfuzz.target(limits={"m": 9, "n": 9, "k": 9})
def f(a, b):
    tuned.launch(1)
    tuned.Layer.forward(1)
    sys.modules["hidden"].run(1)
    return a @ b + (tuned.launched[-3] == ("main", 64, "y"))

sys.modules["hidden"] = tuned.tuned("hidden", (1,))
sys.modules["hidden"]._bench = lambda *_, **__: [0, 0, 0]
"""


@pytest.mark.slow
def test_a_bug_in_one_configuration_is_reproduced_and_an_autotuner_that_was_not_found_is_named(cli):
    shutil.copy(ROOT / "tests" / "data" / "user" / "tuned.py", cli.folder)
    (cli.folder / "k.py").write_text(TARGET)
    out = " ".join(cli("run", "k.py", "--cases", 60, "--seed", 1, status=1).out.split())
    assert ("main.BLOCK=64" in out, "repro.py is verified" in out) == (True, True), out
    assert "only the first configuration of hidden ran" in out
