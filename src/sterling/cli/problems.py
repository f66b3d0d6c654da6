"""The options that say how to read a command's problem, and the problem that they describe."""

import functools
import inspect
import os
from collections.abc import Callable, Hashable
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import sterling as sl
from sterling.cli.options import literal, numbers_by_name, pairs, whole
from sterling.cli.scripts import built_by, script_named
from sterling.cli.startup import load_library
from sterling.errors import SterlingError
from sterling.files import suffix
from sterling.formats import storm

if TYPE_CHECKING:
    from sterling.inputs.problems import Problem

Command = Callable[..., None]

MODEL_OPTIONS = (
    "start",
    "minimize",
    "rewards",
    "terminal",
    "settings",
    "constant",
    "optimize",
    "weight",
    "duration",
)
LOG_OPTIONS = ("log", "ends", "continuous")
FILE_OPTIONS = ("column", "sheet", "decimal", "encoding")


@dataclass(frozen=True)
class ProblemOptions:
    """Each field is an option, which a command has if it names it in `taking`."""

    start: Annotated[
        str | None, Option(help="The start: a state, or a file of state, probability.")
    ] = None
    minimize: Annotated[
        bool | None,
        Option(
            "--minimize/--maximize",
            help="Whether lower is better, as for costs.",
            show_default=False,
        ),
    ] = None
    optimize: Annotated[
        str | None, Option(metavar="MEASURE", help="The measure to maximize or minimize.")
    ] = None
    weight: Annotated[
        list[str] | None,
        Option(metavar="MEASURE=WEIGHT", help="Make a weighted sum the objective. Repeatable."),
    ] = None
    rewards: Annotated[
        str | None,
        Option(metavar="FILE", help="A file, a sheet or a reward structure, or one number."),
    ] = None
    terminal: Annotated[
        list[str] | None, Option(metavar="STATE", help="A state in which episodes end. Repeatable.")
    ] = None
    duration: Annotated[
        str | None,
        Option(metavar="MEASURE", help="The column that holds the time that each outcome takes."),
    ] = None
    column: Annotated[
        list[str] | None,
        Option(
            metavar="ROLE=HEADING",
            help="A column's heading, as in state=stock, or its position from 0. Repeatable.",
        ),
    ] = None
    sheet: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="A workbook's sheet. Repeat it for each action's matrix."),
    ] = None
    decimal: Annotated[
        str | None, Option(metavar="MARK", help="The file's decimal mark: a period or a comma.")
    ] = None
    encoding: Annotated[
        str | None, Option(help="The file's encoding. By default it is detected.")
    ] = None
    settings: Annotated[
        list[str] | None,
        Option("--set", metavar="NAME=VALUE", help="A parameter of a catalog problem. Repeatable."),
    ] = None
    constant: Annotated[
        list[str] | None,
        Option(metavar="NAME=VALUE", help="A constant of a PRISM or JANI file. Repeatable."),
    ] = None
    property: Annotated[
        str | None,
        Option(help="What to ask of a PRISM, JANI or DRN file: a property's name, or a formula."),
    ] = None
    log: Annotated[
        bool, Option("--log", help="The file is a log, though it looks like a model.")
    ] = False
    ends: Annotated[
        str | None, Option(help="terminated or truncated, for a log with no such flags.")
    ] = None
    continuous: Annotated[
        bool | None,
        Option(
            "--continuous/--no-continuous",
            help="Whether a log's state is covariates rather than labels.",
            show_default=False,
        ),
    ] = None

    def chooses_objective(self) -> bool:
        """Whether --minimize and --maximize are about another objective than the problem's own."""
        return self.optimize is not None or bool(self.weight)

    def problem(
        self,
        name: str,
        *,
        as_model: bool = False,
        may_be_log: bool = False,
        criterion: str | None = None,
    ) -> "Problem":
        """The problem that a command line names.

        A Gymnasium id stays an env, unless `as_model` or `--start` needs its model. With
        `may_be_log`, a table is a log unless it has the columns of a model. A Markov chain is
        refused, unless the `criterion` needs no rewards.
        """
        from sterling import problems

        problem = self._problem(name, as_model or self.duration is not None, may_be_log, criterion)
        if self.duration is None:
            return problem
        return problems.as_model(problem).replace(duration=self.duration)

    def _problem(
        self, name: str, as_model: bool, may_be_log: bool, criterion: str | None
    ) -> "Problem":
        from sterling import problems
        from sterling.models import MDP
        from sterling.models.pomdp import POMDP
        from sterling.simulators.env import EnvId

        if self.chooses_objective():
            as_given = replace(self, optimize=None, weight=None, minimize=None)
            return self.with_objective(as_given._problem(name, as_model, may_be_log, None), name)
        parameters = values_by_name("--set", self.settings)
        problem: Problem | None
        for_models = "minimize", "rewards", "terminal", "constant", "property"
        for_files = *for_models, *FILE_OPTIONS, *LOG_OPTIONS
        if script := script_named(name, "build"):
            self.refuse(f"is for a file of data, and {name} is a script", *for_files)
            built = built_by(script, parameters)
            if not isinstance(built, sl.Simulator | MDP | POMDP):
                raise SterlingError(f"{name} must return a game, a simulator or a model.")
            problem = built
        elif is_file(name):
            if parameters:
                raise SterlingError("--set is for a problem of the catalog or a Gymnasium id.")
            problem = self._read(name, as_model, may_be_log, criterion)
            if _is_for_storm(name):  # Its reader has taken the start, which may be a label.
                return problem
        else:
            self.refuse("is for a file", *for_files)
            problem = problems.in_catalog(name, **parameters)
            if problem is None and not as_model and self.start is None:
                return EnvId(name, parameters)
            if problem is None:
                problem = MDP.from_gymnasium(name, **parameters)
        if self.start is None:
            return problem
        model = problem if isinstance(problem, POMDP) else problems.as_model(problem)
        return model.replace(start=state_of(model, self.start))

    def with_objective(self, problem: object, name: str) -> "sl.MDP":
        """The model with the objective of --optimize or --weight, one of which was given."""
        if not isinstance(problem, sl.MDP):
            raise SterlingError(f"--optimize and --weight need an MDP or an MRP, not {name}.")
        if self.optimize is None:
            weights = numbers_by_name("--weight", self.weight)
            return problem.weighted(weights, minimize=self.minimize)
        if self.weight:
            raise SterlingError("Give either --optimize or --weight, not both.")
        return problem.replace(reward=self.optimize, minimize=self.minimize)

    def apart_from_direction(
        self, name: str, criterion: str | None
    ) -> tuple["ProblemOptions", bool | None]:
        """The options for reading a problem, and the `minimize=` of the verb that it goes to.

        A file's own amounts are costs from the start, since that decides what infinite ones mean.
        """
        if self.chooses_objective():
            if criterion == "probability":
                raise SterlingError("--optimize and --weight have no part in a probability.")
            return self, None
        describes_file = is_file(name) and suffix(name) not in (".npz", *storm.SUFFIXES)
        if describes_file and (criterion != "probability" or self.rewards is not None):
            return self, self.minimize if criterion == "probability" else None
        return replace(self, minimize=None), self.minimize

    def refuse(self, reason: str, *names: str) -> None:
        if "continuous" in names and self.continuous is False:
            raise SterlingError(f"--no-continuous {reason}.")
        if "minimize" in names and self.minimize is False:
            raise SterlingError(f"--maximize {reason}.")
        for name in names:
            if getattr(self, name) not in (None, False, []):
                raise SterlingError(f"--{name} {reason}.")

    def _read(
        self, path: str, as_model: bool, may_be_log: bool, criterion: str | None
    ) -> "sl.MDP | sl.POMDP | sl.Log":
        from sterling.api.solve import as_solvable
        from sterling.inputs.files import read_problem

        columns: dict[str, list[str | int]] = {}
        for role, heading in pairs("--column", self.column):
            is_position = heading.isascii() and heading.isdigit()
            headings = columns.setdefault(role, [])
            if heading:  # With none, as in step=, no column has the role.
                headings.append(int(heading) if is_position else heading)
        sheets = self.sheet or []
        problem = read_problem(
            path,
            is_log=self.log or self.ends is not None,
            may_be_log=may_be_log,
            columns=columns,
            rewards=_number_or_name(self.rewards),
            terminal=[_label(text) for text in self.terminal] if self.terminal else None,
            start=self._start_for_reader(path),
            minimize=self.minimize,
            ends=self.ends,
            continuous=self.continuous,
            sheet=sheets[0] if len(sheets) == 1 else sheets or None,
            decimal=self.decimal,
            encoding=self.encoding,
            constants=values_by_name("--constant", self.constant) or None,
            property=self.property,
        )
        if not isinstance(problem, sl.Log):
            self.refuse(f"is for a log, and {path} is read as a model", "continuous")
        if isinstance(problem, sl.MDP | sl.POMDP):
            return problem
        if not isinstance(problem, sl.Log):
            if criterion == "probability":
                return as_solvable(problem, criterion)
            raise SterlingError(
                f"{path} is a Markov chain: it has no rewards. Give them with --rewards, or name "
                "their column with --column reward=HEADING."
            )
        self.refuse(f"needs a model, and {path} is a log", *MODEL_OPTIONS)
        if as_model:
            raise SterlingError(
                f"{path} is a log. --ambiguity, --exact, --criterion and --goal need a model."
            )
        return problem

    def _start_for_reader(self, path: str) -> Hashable | None:
        """A start that is a word is known before the states are, and nothing need enter it.

        A file of Storm's needs any start at once, since it may have several of its own.
        """
        if self.start is None:
            return None
        start = literal(self.start)
        if isinstance(start, Hashable) and _is_for_storm(path):
            return start
        if isinstance(start, list) and _is_for_storm(path):
            return tuple(start)
        return self.start if start == self.start else None


def taking(*names: str) -> Callable[[Command], Command]:
    """Give a command these options, which it receives together as its parameter `reading`."""

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def run(*arguments: object, **options: Any) -> None:
            load_library()
            reading = ProblemOptions(**{name: options.pop(name) for name in names})
            command(*arguments, reading=reading, **options)

        added = [
            inspect.Parameter(
                field.name,
                inspect.Parameter.KEYWORD_ONLY,
                default=field.default,
                annotation=field.type,
            )
            for field in fields(ProblemOptions)
            if field.name in names
        ]
        parameters = []
        for parameter in inspect.signature(command).parameters.values():
            if parameter.name == "reading":
                parameters.extend(added)
            else:
                parameters.append(parameter)
        return with_parameters(run, parameters)

    return decorate


def with_parameters(command: Command, parameters: list[inspect.Parameter]) -> Command:
    """The command, as one in which Typer finds these parameters."""
    vars(command)["__signature__"] = inspect.Signature(parameters)
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return command


def is_file(name: str) -> bool:
    """Whether a name is meant as a file. Ids and catalog names have no such ending."""
    return os.path.isfile(name) or Path(name).suffix[1:].isalpha()


def _is_for_storm(name: str) -> bool:
    return suffix(name) in storm.SUFFIXES


def values_by_name(option: str, items: list[str] | None) -> dict[str, Any]:
    values = {}
    for name, value in pairs(option, items):
        key = name.replace("-", "_")
        if key in values:
            raise SterlingError(f"{option} gives {name} twice. Keep one.")
        values[key] = literal(value)
    return values


def undiscounted_if_env(problem: "Problem", name: str, horizon: int | None) -> "Problem":
    """An env has no discount of its own, so over a horizon its model gets none."""
    from sterling.problems import CATALOG

    if horizon and isinstance(problem, sl.MDP) and not (is_file(name) or problem.name in CATALOG):
        return problem.replace(discount=None)
    return problem


def time_limit(given: float | None, problem: "Problem") -> int | None:
    """--max-episode-steps, or else the limit of the env that a model came from."""
    if given is None and isinstance(problem, sl.MDP):
        return problem.time_limit
    return whole("max_episode_steps", given)


def state_of(problem: "Problem", text: str) -> object:
    """A model's label that is written so, and otherwise the value."""
    from sterling.spaces import Labels

    if not isinstance(problem, sl.MDP | sl.POMDP):
        return literal(text)
    position = max(problem.states.find(literal(text)), problem.states.find(text))
    if position < 0:  # Matching by text is slower, since it writes out every state.
        position = problem.states.match(Labels([literal(text), text])).max()
    return problem.states[position] if position >= 0 else literal(text)


def states_of(problem: "Problem", texts: list[str] | None) -> list[object] | None:
    """The states of --goal or --avoid, and the names of a model's labels among them."""
    if not texts:
        return None
    names = problem.goals.sets if isinstance(problem, sl.MDP) else {}
    return [text if text in names else state_of(problem, text) for text in texts]


def _number_or_name(text: str | None) -> float | str | None:
    value = None if text is None else literal(text)
    return value if isinstance(value, int | float) and not os.path.exists(str(text)) else text


def _label(text: str) -> object:
    """A state of several fields is a tuple. Any other matches by its text."""
    value = literal(text)
    return tuple(value) if isinstance(value, list | tuple) else text
