"""An agent's docstring lists its settings, from the texts that `setting` was given."""

import inspect
import pydoc
from dataclasses import dataclass

import cloudpickle
import pytest

import sterling as sl


def test_help_describes_own_and_inherited_settings():
    text = pydoc.render_doc(sl.PPO)
    assert "epochs : int | None, default None" in text
    assert "std : float, default 0.5" in text
    assert "step_size : float | Decay | Visits | None, default None" in text


@pytest.mark.parametrize("slots", [False, True])
def test_the_settings_of_a_users_agent_come_before_its_examples(slots):
    @dataclass(frozen=True, slots=slots)
    class Cautious(sl.Agent):
        """Expects to slip.

        Examples
        --------
        >>> Cautious()
        """

        caution: float = sl.setting(0.2, "The probability of a slip.")
        plain: int = 3

    expected = """Expects to slip.

        Parameters
        ----------
        caution : float, default 0.2
            The probability of a slip.
        plain : int, default 3

        Examples
        --------
        >>> Cautious()
        """
    assert inspect.getdoc(Cautious) == inspect.cleandoc(expected)
    assert cloudpickle.loads(cloudpickle.dumps(Cautious)).__doc__ == Cautious.__doc__


def test_a_parameters_section_that_was_written_by_hand_is_kept():
    @dataclass(frozen=True)
    class Documented(sl.Agent):
        """Parameters
        ----------
        caution : float
            In my own words.
        """

        caution: float = sl.setting(0.2, "The probability of a slip.")

    assert "slip" not in Documented.__doc__
