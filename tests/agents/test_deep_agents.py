"""The manual's own deep agent. The tests of the manual train it."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

import sterling as sl

PAGE = Path(__file__).parents[2] / "docs" / "deep-agents.md"


def test_a_quantile_dqn_takes_under_80_lines_and_only_public_names():
    code = re.search(r"```python\n(.*?)```", PAGE.read_text("utf-8"), re.S)[1]
    assert len(code.splitlines()) < 80
    assert set(re.findall(r"\bsl\.(\w+)", code)) <= set(sl.__all__)
    assert not re.search(r"from sterling|\._|scratch", code)


@dataclass(frozen=True)
class Ungrouped(sl.QLearning):
    def learned(self, rule):
        return np.repeat(rule.q.weights, 2, axis=1)


def test_outputs_that_match_no_actions_are_refused():
    with pytest.raises(sl.SterlingError, match=r"4 outputs .* 2 actions.*grouped"):
        sl.train(Ungrouped(), "forest", steps=10, seed=0)
