"""The manual's own deep agent. The tests of the manual train it."""

import re
from pathlib import Path

import sterling as sl

PAGE = Path(__file__).parents[2] / "docs" / "deep-agents.md"


def test_a_quantile_dqn_takes_under_80_lines_and_only_public_names():
    code = re.search(r"```python\n(.*?)```", PAGE.read_text("utf-8"), re.S)[1]
    assert len(code.splitlines()) < 80
    assert set(re.findall(r"\bsl\.(\w+)", code)) <= set(sl.__all__)
    assert not re.search(r"from sterling|\._|scratch", code)
