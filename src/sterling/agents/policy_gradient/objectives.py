"""The three objectives of Silver's lecture 7, as the actor-critics' settings choose among them."""

from collections.abc import Iterator

from sterling import checks
from sterling.agents.policy_gradient.actor import MUST_NEVER_END, GradientObjective
from sterling.agents.policy_gradient.settings import OBJECTIVES
from sterling.errors import SterlingError
from sterling.training.agent import Agent
from sterling.training.task import Task
from sterling.training.unused import Unused, if_changed

OBJECTIVE_HELP = "What to maximize: start_value, average_value or average_reward."
GAIN_STEP_SIZE_HELP = "η, the step size of the estimate of the average reward."


def check_objective(objective: str, gain_step_size: float) -> None:
    checks.choice("objective", objective, OBJECTIVES)
    checks.number("gain_step_size", gain_step_size, 0, 1, above=True)


def unused_gain_step_size(agent: Agent, objective: str) -> Iterator[Unused]:
    if objective != "average_reward":
        because = f"objective={objective!r} estimates no average reward"
        fix = "Give objective='average_reward', or leave it out."
        yield from if_changed(agent, "gain_step_size", because=because, fix=fix)


def new_objective(task: Task, objective: str, gain_step_size: float) -> GradientObjective:
    terminates = task.model is not None and task.model.transitions.traits.ends
    if objective == "average_reward" and terminates:
        raise SterlingError(MUST_NEVER_END)
    return GradientObjective.named(objective, gain_step_size)
