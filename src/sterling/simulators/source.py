"""Where experience comes from, as Python sees it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np

from sterling import checks
from sterling.arrays import Array, Flags
from sterling.errors import SterlingError
from sterling.models import MDP
from sterling.policies.base import BasePolicy
from sterling.policies.fixed import mask_size
from sterling.policies.provenance import Provenance
from sterling.simulators.bandit_problem import Bandit
from sterling.simulators.env_factory import EnvFactory
from sterling.simulators.steps import Stepper, Steps
from sterling.spaces import Labels, Parts, Space
from sterling.spaces.storage import describe

if TYPE_CHECKING:
    from sterling.models.log import Log
    from sterling.models.pomdp import POMDP


def check_spaces_fit(states: Space, actions: Space, rows: int = 1) -> None:
    """Each env keeps two observations and its actions, and an agent has a few more of each."""
    action_size = len(actions) if isinstance(actions, Labels) else actions.size + mask_size(actions)
    size = 8 * (rows + 4) * action_size
    if not isinstance(states, Labels):
        size += 16 * (rows + 1) * states.size
    what = f"One step with the observations {states!r:.60} and the actions {actions!r:.60}"
    checks.fits_in_memory(what, size, "Use smaller spaces.")


class Source:
    """A problem's spaces and defaults, its `Steps`, and the simulator that fills them."""

    name: str
    states: Space
    actions: Space
    steps: Steps
    simulator: Stepper | None = None
    discount: float | None = None
    time_limit: int | None = None
    keeps_time_limit = False
    """Whether it cuts episodes off by itself, so that no longer limit can replace `time_limit`."""
    sign: float = 1.0
    """-1 where the user's numbers are costs."""
    is_game = False
    files: tuple[str, ...] = ()
    """The files that the problem was read from."""

    # What the source is made from, where it is one of these.
    model: MDP | None = None
    log: "Log | None" = None
    pomdp: "POMDP | None" = None
    bandit: Bandit | None = None
    twin = False
    """Whether `model` stands in for a Gymnasium env, whose time limit it then keeps."""
    factory: EnvFactory | None = None
    """What made its envs, unless the user did. It is shared with each `another`."""

    def __init__(self) -> None:
        self.rng = np.random.Generator(np.random.SFC64(0))

    @property
    def rows(self) -> int:
        """How many envs step side by side."""
        return len(self.steps.rows)

    @property
    def provenance(self) -> Provenance | None:
        """The logged episodes that the source replays, or that its model was fitted to."""
        return None if self.model is None else self.model.provenance

    def steps_left(self) -> int | None:
        """How many more steps it can give, if they are limited."""
        return None

    def skip_known(self, known: Provenance, most: int) -> None:
        """If each step is given only once, pass over up to `most` that were learned from before."""

    def another(self, rows: int = 1) -> "Source | None":
        """A new source of the same problem, with so many envs. None if there can be no other."""
        return None

    def shares_state(self) -> bool:
        """Whether it and `another` could write to the same scratch space, if run in two threads."""
        return False

    def split_actions(self) -> None:
        """Before any step: where joint actions are many, take each action as its `Parts`."""

    def close(self) -> None:
        """Close the envs that were made for this source, and for each `another`."""
        if self.factory is not None:
            self.factory.close()

    def close_with(self, owner: object) -> None:
        """Close when `owner` is collected, or else at exit."""
        if self.factory is not None:
            self.factory.close_with(owner)

    def check_policy(self, policy: BasePolicy) -> None:
        """Refuse a policy that this source could not follow as it is meant."""

    def is_one_step(self) -> bool:
        """Whether every episode is known to end after one step."""
        return False

    def seed(self, rng: np.random.Generator) -> None:
        """Take all further randomness from `rng`."""
        self.rng.bit_generator.state = rng.bit_generator.state
        self.draw_problem()

    def draw_problem(self) -> None:
        """Draw what differs from seed to seed, such as a testbed's means, into `drawn_arrays`."""

    def drawn_arrays(self) -> list[Array]:
        return []

    def leave(self) -> None:
        """Called when a run stops."""

    def was_disturbed(self) -> bool:
        """Whether the episode that the last run left cannot go on."""
        return False

    def bars_actions(self) -> bool:
        """Whether some states may lack some actions. An env knows only the masks it has given."""
        return False

    def available(self) -> Flags:
        """Which actions each state is known to offer, shaped (S, A)."""
        raise NotImplementedError

    def raise_failure(self) -> None:
        """Raise whatever made the simulator return False."""
        state = self.states.decode(self.steps.state[0])
        if isinstance(self.actions, Parts):
            label = repr(self.actions.decode(self.steps.action[0]))
        else:
            action = int(self.steps.action[0])
            assert isinstance(self.actions, Labels)
            known = 0 <= action < len(self.actions)
            label = repr(self.actions[action]) if known else f"number {action}"
        raise SterlingError(
            f"The agent chose action {label}, which is not available in state {state!r}. It must "
            "choose one of the `actions` that `act` is given."
        )

    def header(self, kind: str, **details: object) -> dict[str, object]:
        """What most sources save of themselves: their kind, their name and their spaces."""
        spaces = {"states": describe(self.states), "actions": describe(self.actions)}
        return {"kind": kind, "name": self.name, **details, **spaces}

    def pack(self) -> tuple[dict[str, Any], dict[str, Array]]:
        """A header and arrays, from which a checkpoint makes this source again."""
        raise NotImplementedError

    def resume(self, header: dict[str, Any], arrays: dict[str, Array]) -> bool:
        """Go back to the state in `steps`, which a checkpoint held. False if that is impossible."""
        raise NotImplementedError


@contextmanager
def closed_on_error(opened: Source | EnvFactory) -> Iterator[None]:
    """For the time between making an env and handing it to an owner."""
    try:
        yield
    except BaseException:
        opened.close()
        raise
