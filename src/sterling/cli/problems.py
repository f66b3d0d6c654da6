"""The options that say how to read a command's problem, and the problem that they describe."""

import functools
import inspect
import os
from collections.abc import Callable
from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import sterling as sl
from sterling.cli.options import literal, pairs, whole
from sterling.errors import SterlingError

if TYPE_CHECKING:
    from sterling.inputs.problems import Problem

Command = Callable[..., None]

MODEL_OPTIONS = ("start", "minimize", "rewards", "terminal", "settings")
LOG_OPTIONS = ("log", "ends", "continuous")
FILE_OPTIONS = ("column", "sheet", "decimal", "encoding")


@dataclass(frozen=True)
class ProblemOptions:
    """Each field is an option, which a command has if it names it in `taking`."""

    start: Annotated[
        str | None, Option(help="The start: a state, or a file of state, probability.")
    ] = None
    minimize: Annotated[bool, Option("--minimize", help="The file's rewards are costs.")] = False
    rewards: Annotated[
        str | None,
        Option(metavar="FILE", help="Another file or sheet of rewards, or one number."),
    ] = None
    terminal: Annotated[
        list[str] | None, Option(metavar="STATE", help="A state in which episodes end. Repeatable.")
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

    def problem(self, name: str, *, as_model: bool = False, may_be_log: bool = False) -> "Problem":
        """The problem that a command line names.

        A Gymnasium id stays an env, unless `as_model` or `--start` needs its model. With
        `may_be_log`, a table is a log unless it has the columns of a model.
        """
        from sterling import problems
        from sterling.models import MDP
        from sterling.models.pomdp import POMDP
        from sterling.simulators.env import EnvId

        parameters = self._parameters()
        problem: Problem | None
        if is_file(name):
            if parameters:
                raise SterlingError("--set is for a problem of the catalog or a Gymnasium id.")
            problem = self._read(name, as_model, may_be_log)
        else:
            self._refuse(
                "is for a file", "minimize", "rewards", "terminal", *FILE_OPTIONS, *LOG_OPTIONS
            )
            problem = problems.in_catalog(name, **parameters)
            if problem is None and not as_model and self.start is None:
                return EnvId(name, parameters)
            if problem is None:
                problem = MDP.from_gymnasium(name, **parameters)
        if self.start is None:
            return problem
        model = problem if isinstance(problem, POMDP) else problems.as_model(problem)
        return model.replace(start=state_of(model, self.start))

    def _parameters(self) -> dict[str, Any]:
        parameters = {}
        for name, value in pairs("--set", self.settings):
            key = name.replace("-", "_")
            if key in parameters:
                raise SterlingError(f"--set gives {name} twice. Keep one.")
            parameters[key] = literal(value)
        return parameters

    def _refuse(self, reason: str, *names: str) -> None:
        if "continuous" in names and self.continuous is False:
            raise SterlingError(f"--no-continuous {reason}.")
        for name in names:
            if getattr(self, name) not in (None, False, []):
                raise SterlingError(f"--{name} {reason}.")

    def _read(self, path: str, as_model: bool, may_be_log: bool) -> "sl.MDP | sl.POMDP | sl.Log":
        from sterling.inputs.files import read_problem

        columns: dict[str, list[str | int]] = {}
        for role, heading in pairs("--column", self.column):
            is_position = heading.isascii() and heading.isdigit()
            headings = columns.setdefault(role, [])
            if heading:  # With none, as in step=, no column has the role.
                headings.append(int(heading) if is_position else heading)
        sheets = self.sheet or []
        # A start that is a word is known before the states are, and may be one that nothing enters.
        is_word = self.start is not None and literal(self.start) == self.start
        problem = read_problem(
            path,
            is_log=self.log or self.ends is not None,
            may_be_log=may_be_log,
            columns=columns,
            rewards=_number_or_name(self.rewards),
            terminal=[_label(text) for text in self.terminal] if self.terminal else None,
            start=self.start if is_word else None,
            minimize=self.minimize or None,
            ends=self.ends,
            continuous=self.continuous,
            sheet=sheets[0] if len(sheets) == 1 else sheets or None,
            decimal=self.decimal,
            encoding=self.encoding,
        )
        if not isinstance(problem, sl.Log):
            self._refuse(f"is for a log, and {path} is read as a model", "continuous")
        if isinstance(problem, sl.MDP | sl.POMDP):
            return problem
        if not isinstance(problem, sl.Log):
            raise SterlingError(
                f"{path} is a Markov chain: it has no rewards. Give them with --rewards, or name "
                "their column with --column reward=HEADING."
            )
        self._refuse(f"needs a model, and {path} is a log", *MODEL_OPTIONS)
        if as_model:
            raise SterlingError(f"{path} is a log. --exact and --criterion need a model.")
        return problem


def taking(*names: str) -> Callable[[Command], Command]:
    """Give a command these options, which it receives together as its parameter `reading`."""

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def run(*arguments: object, **options: Any) -> None:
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
    position = problem.states.match(Labels([literal(text), text])).max()
    return problem.states[position] if position >= 0 else literal(text)


def _number_or_name(text: str | None) -> float | str | None:
    value = None if text is None else literal(text)
    return value if isinstance(value, int | float) and not os.path.exists(str(text)) else text


def _label(text: str) -> object:
    """A state of several fields is a tuple. Any other matches by its text."""
    value = literal(text)
    return tuple(value) if isinstance(value, list | tuple) else text
