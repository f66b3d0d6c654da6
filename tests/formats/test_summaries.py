"""What a notebook shows of a result."""

import inspect
from xml.etree import ElementTree

import numpy as np
import pytest

import sterling as sl
from sterling.comparison.result import Captions, Layout, TrialResult, Variant
from sterling.formats.summaries import Summarized, Summary, TableSection, TextSection
from sterling.text import cell

HOSTILE = "<script>$1 & $2</script>"


def page(result):
    """The HTML, parsed. It is well formed enough to be read as XML."""
    return ElementTree.fromstring(result._repr_html_())


def rows_of(table):
    return [[one.text or "" for one in row] for row in table.iter("tr")]


def footer(shown):
    return "".join(shown[-1].itertext())


def model(size, action="go"):
    return sl.MDP.from_function(lambda state, _: [(1, (state + 1) % size, state / 2)], [action], 0)


def log(size, action="go"):
    steps = np.arange(size)
    columns = {"episode": steps // 4, "state": steps % 3, "action": [action] * size}
    return sl.Log(columns | {"reward": steps / 2, "next_state": (steps + 1) % 3}, ends="truncated")


def policy(size, action="go"):
    ring = model(size, action)
    return sl.Policy.deterministic(ring.states, ring.actions, np.zeros(size, int))


def comparison(settings):
    variants = [Variant("agent", {"setting": setting}) for setting in settings]
    results = [TrialResult(np.ones((1, 1)), np.ones(1))] * len(variants)
    layout = Layout([Captions("ring", "return")])
    return sl.Comparison(variants, [0], "steps", np.array([5]), results, layout)


@pytest.mark.parametrize("make", [model, log, policy])
def test_html_has_the_facts_of_the_text_and_the_first_rows_of_the_frame(make):
    result = make(100, HOSTILE)
    shown = page(result)
    facts, table = map(rows_of, shown.findall("table"))
    title, *lines = repr(result).splitlines()
    assert shown.findtext("p/strong") == title
    assert [" ".join(fact).split() for fact in facts] == [line.split() for line in lines]

    frame = result.to_frame()
    assert table[0] == list(frame)
    assert table[1:] == [list(map(cell, row)) for row in frame[:10].itertuples(index=False)]
    assert HOSTILE in table[1]
    assert footer(shown) == "... and 90 more rows. to_frame() has them all."


def test_a_small_table_is_shown_whole():
    shown = page(model(20))
    assert shown[-1].tag == "table"
    assert len(rows_of(shown[-1])) == 1 + 20


def test_a_model_is_shown_even_if_it_has_no_table():
    clashing = sl.MDP.from_function(lambda *_: [(1, 0, {"cost": 1, "action": 2})], ["go"], 0)
    with pytest.raises(sl.SterlingError, match="cannot tell the measure"):
        clashing.to_frame()
    assert len(page(clashing).findall("table")) == 1


def test_a_policy_by_step_shows_the_first_step():
    table = policy(3)
    staged = sl.StagedPolicy(5, lambda _: table)
    assert page(staged).findtext("p/em") == "At step 0 of 5. to_frame() has every step."


def test_html_cuts_a_table_that_the_text_prints_whole():
    result = comparison(range(50))
    assert repr(result).count("agent") == 1 + 50
    assert footer(page(result)) == "... and 10 more rows. to_frame() has them all."


def test_html_cuts_a_wide_table():
    table = TableSection({f"pixel_{i}": np.zeros(2) for i in range(31)}, omitted=7, unit="state")
    shown = ElementTree.fromstring(Summary("Images", sections=[table]).as_html())
    assert footer(shown).startswith("... and 1 more column and 7 more states.")


def test_a_cell_may_hold_an_array():
    assert "[1 2]" in repr(comparison([np.array([1, 2])]))


def test_users_text_stays_text_everywhere():
    table = TableSection({HOSTILE: np.array([HOSTILE])}, HOSTILE)
    summary = Summary(HOSTILE, {HOSTILE: HOSTILE}, [table, TextSection([HOSTILE], HOSTILE)])
    shown = ElementTree.fromstring(summary.as_html())
    assert list(shown.itertext()) == [HOSTILE] * 8
    assert shown.get("class").split() == ["tex2jax_ignore", "mathjax_ignore"]


def test_every_public_class_with_a_summary_has_html():
    classes = filter(inspect.isclass, (getattr(sl, name) for name in sl.__all__))
    for public in classes:
        if issubclass(public, Summarized):
            assert public._summary is not Summarized._summary, public
        elif inspect.isfunction(public.__repr__):
            # A dataclass's repr is generated, and so has no file in the package.
            source = inspect.getfile(inspect.unwrap(public.__repr__))
            assert not source.startswith(sl.__path__[0]), public
