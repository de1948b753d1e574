"""Models that release 0.1.0 wrote open, and give the losses and solutions that it recorded."""

import json

import pytest

from posdiff.nn import hardware
from recording import CASES, V1, observe

RECORDED = json.loads((V1 / "behaviour.json").read_text())


@pytest.mark.parametrize("name", CASES)
def test_losses_and_solutions_are_as_recorded(monkeypatch, name):
    monkeypatch.setattr(hardware, "_cpu_info", dict)  # it was recorded without bf16
    found, recorded = observe(name), RECORDED[name]
    for exact in ("slots", "turns", "orders"):
        assert found[exact] == recorded[exact]
    assert found["losses"] == pytest.approx(recorded["losses"], rel=1e-3)
    for close in ("confidence", "positions"):
        assert found[close] == pytest.approx(recorded[close], abs=5e-3)
