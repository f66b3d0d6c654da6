"""The verb `load`."""

from typing import Any

from sterling import functions, learned_models
from sterling.agents import AGENTS
from sterling.arrays import Array
from sterling.errors import SterlingError
from sterling.evaluation.keep_best import best_for
from sterling.files import PathLike
from sterling.formats import archive
from sterling.inputs.problems import for_agent, source_of
from sterling.models import storage
from sterling.models.from_gymnasium import registration
from sterling.policies.schedules import Decay, Visits
from sterling.problems import SIMULATED, in_catalog
from sterling.simulators.bandits import BanditSource
from sterling.simulators.env import EnvId
from sterling.simulators.live import LiveSource
from sterling.simulators.model import ModelSource
from sterling.simulators.source import Source
from sterling.spaces.storage import describe, restore_space
from sterling.training import checkpoints
from sterling.training.agent import Agent
from sterling.training.learner import Learner
from sterling.training.run import Run

CLASSES = {cls.__name__: cls for cls in (*AGENTS.values(), Decay, Visits)}
CLASSES |= {
    name: getattr(home, name) for home in (functions, learned_models) for name in home.__all__
}
"""What a file or the command line may name."""


def load(path: PathLike, *, agent: Agent | None = None, problem: Any = None) -> Learner:
    """Read a saved learner, which goes on exactly as if it had never stopped.

    A file cannot hold a user's own agent or an env object: hand those back as `agent` and
    `problem`. An env object starts a new episode. `problem="live"` goes on by act and observe.
    """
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
    source = _source(path, header, arrays, problem)
    source = source if problem is None else for_agent(agent, source)
    if source.sign != header["sign"]:
        raise SterlingError(f"{path} and this problem differ on whether rewards are costs.")
    arguments = header["discount"], header["seed"], header["max_episode_steps"]
    run = Run(agent, source, *arguments, review=None)
    live = isinstance(problem, str) and problem == "live"
    run.best = best_for(run, not live and header.get("keep_best", False))
    checkpoints.restore(run, path, header, arrays)
    return Learner.of(run)


def _source(
    path: PathLike, header: dict[str, Any], arrays: dict[str, Array], problem: Any
) -> Source:
    saved = header["source"]
    spaces = saved.get("model", saved)
    states, actions = restore_space(spaces["states"]), restore_space(spaces["actions"])
    live = isinstance(problem, str) and problem == "live"
    if saved["kind"] == "model" and (live or problem is None):
        model = storage.unpack(saved["model"], arrays)
        return LiveSource.like(model) if live else ModelSource(model, saved["twin"])
    if problem is None and saved["kind"] == "bandit":
        return BanditSource.unpack(saved)
    if problem is None and saved.get("origin") and saved["origin"][0] in SIMULATED:
        problem = in_catalog(saved["origin"][0], **saved["origin"][1])
    # An id can name a module to import, so one from a file is used only if it is known.
    if problem is None and saved.get("origin") and registration(saved["origin"][0]):
        problem = EnvId(*saved["origin"])
    if live or problem is None:
        source: Source = LiveSource(states, actions, spaces["name"])
        source.sign = header["sign"]
        return source
    source = source_of(problem, header["max_episode_steps"])
    for kind, given, known in [
        ("states", source.states, states),
        ("actions", source.actions, actions),
    ]:
        if describe(restore_space(describe(given))) != describe(known):
            raise SterlingError(f"{path} has the {kind} {known}, and this problem has {given}.")
    return source
