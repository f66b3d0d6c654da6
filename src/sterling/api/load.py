"""The verb `load`."""

import os
import sys
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeAlias, overload

from sterling import checks, functions, learned_models
from sterling.agents import AGENTS
from sterling.agents.policy_gradient.on_rollouts import rollout_length
from sterling.agents.policy_gradient.ppo import PPO
from sterling.arrays import Array
from sterling.errors import SterlingError
from sterling.evaluation.keep_best import best_for
from sterling.evaluation.opponents import against
from sterling.files import PathLike, suffix
from sterling.formats import archive
from sterling.functions.learned_policy import LearnedPolicy
from sterling.functions.restoring import read_policy
from sterling.inputs.own_files import is_own_file
from sterling.inputs.problems import ProblemLike, for_agent, source_of
from sterling.models import MDP, npz
from sterling.models.from_gymnasium import registration
from sterling.models.log import Log
from sterling.models.using_logs import labeled_if_possible
from sterling.policies.base import BasePolicy
from sterling.policies.forms import PolicyLike
from sterling.policies.portable.npz_file import holds_policy
from sterling.policies.rules import RulePolicy
from sterling.policies.schedules import Decay, Visits
from sterling.problems import SIMULATED, in_catalog
from sterling.simulators.bandits import BanditSource
from sterling.simulators.dynamics import DynamicsSource
from sterling.simulators.env import EnvId
from sterling.simulators.live import LiveSource
from sterling.simulators.model import ModelSource
from sterling.simulators.opponent import Opponent, OpponentSource
from sterling.simulators.source import Source, closed_on_error
from sterling.spaces import Labels, Parts, Space
from sterling.spaces.storage import describe, restore_space
from sterling.training import checkpoints
from sterling.training.agent import Agent
from sterling.training.learner import Learner
from sterling.training.run import Run
from sterling.tree_search import PLANNERS
from sterling.tree_search.planner import Planner

if TYPE_CHECKING:
    from sterling.comparison.result import Comparison

CLASSES = {cls.__name__: cls for cls in (*AGENTS.values(), Decay, Visits)}
CLASSES |= {
    name: getattr(home, name) for home in (functions, learned_models) for name in home.__all__
}
"""What a file or the command line may name."""

_PLANNER_CLASSES = CLASSES | {cls.__name__: cls for cls in PLANNERS.values()}

_PPO_ROLLOUT_IN_FORMAT_1 = 1_024

OpponentLike: TypeAlias = "PolicyLike | Planner"


@overload
def load(
    path: PathLike,
    *,
    agent: Agent,
    problem: "ProblemLike | None" = None,
    opponent: "OpponentLike | None" = None,
) -> Learner: ...


@overload
def load(
    path: PathLike,
    *,
    agent: Agent | None = None,
    problem: ProblemLike,
    opponent: "OpponentLike | None" = None,
) -> Learner: ...


@overload
def load(path: PathLike, *, opponent: OpponentLike) -> Learner: ...


@overload
def load(path: PathLike, *, function: functions.Linear | functions.Network) -> LearnedPolicy: ...


# What a path alone holds is known only when it is read, as with `numpy.load`.
@overload
def load(path: PathLike, *, agent: None = None, problem: None = None) -> Any: ...


def load(
    path: PathLike,
    *,
    agent: Agent | None = None,
    problem: "ProblemLike | None" = None,
    opponent: "OpponentLike | None" = None,
    function: functions.Linear | functions.Network | None = None,
) -> "Learner | Comparison | BasePolicy":
    """Read a saved learner, a policy's .npz file, a table of rules, or the folder of a comparison.

    A learner goes on exactly as if it had never stopped. Nothing in a file is run as code.

    Parameters
    ----------
    path : str or Path
        A file that `Learner.save`, `checkpoint=` or a policy's `save` wrote, or a folder that
        `compare` was given as `out`. From a folder come the seeds on which every agent has
        finished. A table must hold rules, as `RulePolicy.save` writes them.
    agent : Agent, optional
        The learner's agent, where it has code of your own, which a file cannot hold.
    problem : problem or "live", optional
        What the learner goes on with, where the file cannot hold it: an env object, which starts a
        new episode, or a simulator. With "live", it goes on through `act` and `observe`.
    opponent : planner, learner, policy or path, optional
        Whom the learner of a game goes on against, as for `train`. A file holds only "random", or a
        planner whose settings are no code. With another opponent than before, `keep_best` starts
        afresh.
    function : Linear or Network, optional
        The function of a saved policy, where it has code of your own: a PyTorch module, or
        features that are a Python function.

    Returns
    -------
    Learner, Policy, LearnedPolicy, RulePolicy or Comparison
        What was saved. A table gives a `RulePolicy`, and a folder gives a `Comparison`.

    Examples
    --------
    >>> sl.train(sl.QLearning(), "cliff-walking", steps=1_000, seed=0).save("cliff.sterling")
    >>> sl.load("cliff.sterling").train(steps=500).steps
    1500
    >>> table = sl.compare(sl.QLearning(), "cliff-walking", episodes=10, seeds=3, out="runs")
    >>> sl.load("runs").seeds
    [0, 1, 2]
    """
    is_path = isinstance(path, str | os.PathLike)
    if is_path and os.path.isfile(path) and holds_policy(path):
        _refuse_learners_arguments(f"{path} is a policy", agent, problem, opponent)
        return read_policy(path, function)
    if function is not None and is_path and os.path.exists(path):
        raise SterlingError(f"{path} is not a policy's .npz file, and function= is only for one.")
    if is_path and suffix(path) == ".onnx":
        raise SterlingError(
            f"{path}: Sterling writes ONNX but does not read it. Run the file with onnxruntime, or "
            "save the policy as .npz."
        )
    if is_path and os.path.isdir(path):
        from sterling.comparison.store import read_comparison

        _refuse_learners_arguments(f"{path} is a folder", agent, problem, opponent)
        return read_comparison(path)
    if is_path and (rules := _rules_in(path)) is not None:
        _refuse_learners_arguments(f"{path} is a table", agent, problem, opponent)
        return rules
    return load_learner(path, agent, problem, opponent)


def with_opponent(source: Source, opponent: OpponentLike, time_limit: int | None) -> OpponentSource:
    """A game against a player in any form, which may be that of a saved file."""
    if time_limit is not None:
        time_limit = checks.count("max_episode_steps", time_limit)
    saved = load(opponent) if is_own_file(opponent) else None
    return against(opponent, source, time_limit, saved)


def _refuse_learners_arguments(
    reason: str, agent: object, problem: object, opponent: object
) -> None:
    if agent is not None or problem is not None:
        raise SterlingError(f"{reason}, and agent= and problem= are only for a learner.")
    if opponent is not None:
        raise SterlingError(f"{reason}, and opponent= is only for a learner.")


def _rules_in(path: PathLike) -> RulePolicy | None:
    """None for what is no table. The first release could save a learner under a table's name."""
    from sterling.formats.tables import READERS, read_table
    from sterling.policies.rules_table import holds_rules, read_rules

    if suffix(path) not in READERS:
        return None
    with suppress(SterlingError):
        if "header" in archive.read_arrays(path):
            return None
    table = read_table(path, {})
    if not holds_rules(table):
        raise SterlingError(
            f"{path} is a table, but not one of rules. Read a model with read_model and a log with "
            "read_log, or give a policy's table to evaluate."
        )
    return replace(read_rules(table), files=(str(path),))


def load_learner(
    path: PathLike,
    agent: Agent | None = None,
    problem: "ProblemLike | None" = None,
    opponent: "OpponentLike | None" = None,
) -> Learner:
    """`load`, where the path must be that of a learner."""
    arrays = archive.read_arrays(path)
    header = archive.unpack(path, checkpoints.KIND, arrays)
    if agent is None and header["settings"] is None:
        raise SterlingError(
            f"{path} was trained by an agent with code of yours, which no file holds. Give it with "
            f"load(path, agent={header['agent']}(...))."
        )
    if agent is None:
        agent = checkpoints.rebuild(header["settings"], arrays, CLASSES)
    if type(agent).__name__ != header["agent"]:
        raise SterlingError(f"{path} was trained by {header['agent']}, not {agent!r:.80}.")

    live = isinstance(problem, str) and problem == "live"
    if live:
        source = for_agent(agent, _live_source(header, arrays))
    elif problem is None:
        source = _saved_source(path, header, arrays)
    else:
        source = for_agent(agent, _matching_source(path, header, problem))

    with closed_on_error(source):
        if source.sign != header["sign"]:
            raise SterlingError(f"{path} and this problem differ on whether rewards are costs.")
        source = _facing_opponent(path, header, arrays, source, opponent)
        if header["version"] == 1:
            agent, source = _with_rollout_of_format_1(agent, source)
        time_limit = header["max_episode_steps"]
        run = Run(
            agent,
            source,
            header["discount"],
            header["seed"],
            time_limit,
            review=None,
            keeps_actions=True,
            convolves_entries=header.get("convolves_entries", header["version"] > 1),
        )
        run.best = best_for(run, not live and header.get("keep_best", False))
        checkpoints.restore(run, path, header, arrays)
        earlier = _saved_opponent(header, arrays)
        if source.simulator is None:
            run.opponent = earlier
        elif run.best and run.opponent and not (earlier and earlier.name == run.opponent.name):
            run.best = best_for(run, run.best.every)  # Scores against another do not compare.
    return Learner.of(run)


def _saved_opponent(header: dict[str, Any], arrays: dict[str, Array]) -> Opponent | None:
    """What the file knows of the learner's opponent, if it had one."""
    if "opponent" not in header:
        return None
    saved = header["opponent"]
    recipe = checkpoints.rebuild(saved["recipe"], arrays, _PLANNER_CLASSES)
    return Opponent(saved["name"], None, recipe)


def _facing_opponent(
    path: PathLike,
    header: dict[str, Any],
    arrays: dict[str, Array],
    source: Source,
    given: "OpponentLike | None",
) -> Source:
    """The source with the opponent that was given, or else with any that the learner had."""
    time_limit = header["max_episode_steps"]
    if given is not None and source.simulator is None:
        raise SterlingError(
            f"opponent= needs a game, and {path} goes on with none. Give the game too, with "
            "load(path, problem=game, opponent=...)."
        )
    if given is not None:
        return with_opponent(source, given, time_limit)
    earlier = _saved_opponent(header, arrays)
    if earlier is None or not (isinstance(source, DynamicsSource) and source.is_game):
        return source
    if earlier.recipe is None:
        return OpponentSource(source, earlier, time_limit)
    return against(earlier.recipe, source, time_limit)


def _with_rollout_of_format_1(agent: Agent, source: Source) -> tuple[Agent, Source]:
    """The file holds part of a rollout, whose default size was once the same for all actions."""
    if not isinstance(agent, PPO) or agent.rollout or isinstance(source.actions, Labels):
        return agent, source
    source = agent.to_run_on(source)
    return replace(agent, rollout=rollout_length(_PPO_ROLLOUT_IN_FORMAT_1, source)), source


def _saved_source(path: PathLike, header: dict[str, Any], arrays: dict[str, Array]) -> Source:
    """The problem that the file holds or names, or else a live one."""
    saved = header["source"]
    if saved["kind"] == "model":
        return ModelSource(npz.unpack(saved["model"], arrays, MDP), saved["twin"])
    if saved["kind"] == "bandit":
        return BanditSource.unpack(saved)
    if saved.get("origin"):
        name, options = saved["origin"]
        if name in SIMULATED:
            return _matching_source(path, header, in_catalog(name, **options))
        # An id can name a module, and a file must never cause one to be imported.
        module, _, env_id = name.rpartition(":")
        if registration(env_id) and (not module or module in sys.modules):
            return _matching_source(path, header, EnvId(name, options))
    return _live_source(header, arrays)


def _live_source(header: dict[str, Any], arrays: dict[str, Array]) -> Source:
    saved = header["source"]
    if saved["kind"] == "model":
        return LiveSource.like(npz.unpack(saved["model"], arrays, MDP))
    states, actions = _saved_spaces(header)
    source = LiveSource(states, actions, saved["name"])
    source.sign = header["sign"]
    return source


def _matching_source(path: PathLike, header: dict[str, Any], problem: object) -> Source:
    """The source of a problem, whose spaces must be the saved ones."""
    states, actions = _saved_spaces(header)
    if isinstance(problem, Log) and isinstance(states, Labels):
        problem = labeled_if_possible(problem)
    source = source_of(problem, header["max_episode_steps"])
    if isinstance(actions, Parts):
        source.split_actions()
    for kind, given, known in [
        ("states", source.states, states),
        ("actions", source.actions, actions),
    ]:
        # The first release saved no names of covariates.
        found = describe(restore_space(describe(given)))
        if any(found.get(key) != value for key, value in describe(known).items()):
            source.close()
            if str(known) == str(given):
                raise SterlingError(
                    f"The {kind} of {path} and of this problem are both listed as {known}, but "
                    "their spaces differ, as a Dict does from a Tuple. Use the original space."
                )
            raise SterlingError(f"{path} has the {kind} {known}, and this problem has {given}.")
    return source


def _saved_spaces(header: dict[str, Any]) -> tuple[Space, Space]:
    saved = header["source"]
    spaces = saved.get("model", saved)
    return restore_space(spaces["states"]), restore_space(spaces["actions"])
