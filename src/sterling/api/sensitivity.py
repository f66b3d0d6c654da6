"""The verb `sensitivity`."""

import functools
import inspect
from collections.abc import Mapping
from contextlib import ExitStack

from sterling import checks
from sterling.analysis.sensitivity.batches import Case, Evaluator, naming_policy
from sterling.analysis.sensitivity.one_way import one_way_analysis
from sterling.analysis.sensitivity.parameters import Parameters, ParametersLike, Scenario
from sterling.analysis.sensitivity.result import Sensitivity
from sterling.analysis.sensitivity.running import Runner
from sterling.analysis.sensitivity.scenarios import Build, Builder, Study, naming_failure
from sterling.analysis.sensitivity.setting import Setting
from sterling.api.policy_files import loaded
from sterling.api.solve import as_solvable
from sterling.comparison.executors import ExecutorLike, check_executor
from sterling.errors import SterlingError
from sterling.evaluation.binding import policy_on_model
from sterling.files import files_among
from sterling.models.arguments import StatesLike
from sterling.policies.base import BasePolicy
from sterling.policies.fixed import StagedPolicy
from sterling.policies.forms import PolicyLike
from sterling.progress import progress
from sterling.solvers.objective import Request


def sensitivity(
    build: Build,
    parameters: ParametersLike,
    policies: "Mapping[str, PolicyLike] | None" = None,
    draws: int | None = None,
    seed: int | None = 0,
    *,
    discount: float | Mapping[str, float] | None = None,
    criterion: str | None = None,
    horizon: int | None = None,
    terminal_values: object = None,
    goal: "StatesLike | None" = None,
    avoid: "StatesLike | None" = None,
    minimize: bool | None = None,
    one_way: bool = True,
    executor: "ExecutorLike | None" = None,
) -> Sensitivity:
    """Whether a decision holds when the model's parameters are uncertain, and which of them matter.

    It builds a model for each draw of the parameters, and evaluates the policies on it exactly.
    It also moves each parameter alone from the base case, in which every one has its mean.

    Parameters
    ----------
    build : function
        `build(**parameters)` returns a model. Its states may depend on the parameters.
    parameters : dict, frame or path
        For each name, a SciPy distribution, which may be one of vectors, such as a Dirichlet; a
        tuple (low, high), for a uniform number; a `range`, for a uniform integer; an array of your
        own draws, along its first axis; or a fixed number. Or it is a table with a row for each
        draw, in which the columns row[0], row[1]... make the vector `row`. A discrete
        distribution gives integers, and its base is the rounded mean. In a file, a column of whole
        numbers gives integers. A table that `Sensitivity.save` wrote gives its draws again.
    policies : dict, optional
        The policies to compare, by name, in any form that `evaluate` takes. By default, the policy
        that is optimal in the base case is compared with each draw's own optimum. Policies are
        matched to each model by label, so a table of actions must cover the states that it can
        reach in every draw. If an action of the default policy is not available in a draw, it takes
        the best of its others. In a state for which it has none, it takes that draw's optimal
        action, and the summary counts those draws.
    draws : int, optional
        How many draws to make: 1,000 by default, or as many as you gave.
    seed : int or None
        Repeats the draws. With None, a new seed is drawn and shown.
    discount : float or dict, optional
        It replaces each model's own. A dict gives some measures their own, as in `evaluate`.
    criterion, horizon, terminal_values, goal, avoid, minimize : optional
        What is asked of each model, as in `solve`.
    one_way : bool
        Whether to find the tornado and the switches. That takes ten models for each parameter or
        entry of one, and thirty for each switch. Each switch is located to within 1 part in 65,000
        of the range. Each entry of a vector moves alone, but if the entries sum to 1, as a row of
        probabilities does, the others move in proportion.
    executor : Executor, Dask client or str, optional
        Where to build and evaluate the models, as in `compare`. By default, work of more than a few
        seconds gets a process for each core. The results do not depend on it.

    Returns
    -------
    Sensitivity
        With `values`, `acceptability`, `value_of_information`, `tornado` and `switches`.

    Examples
    --------
    >>> def build(chance, prize):
    ...     outcomes = {"safe": [(1, 0, 3)], "bold": [(chance, 0, prize), (1 - chance, 0, 0)]}
    ...     return sl.MDP.from_function(lambda _, bet: outcomes[bet], list(outcomes), 0, 0.9)
    >>> policies = {"safe": ["safe"], "bold": ["bold"]}
    >>> result = sl.sensitivity(build, {"chance": (0.2, 0.6), "prize": 10}, policies, draws=200)
    >>> result.best, round(result.switches[0].value, 3)
    ('bold', 0.3)
    """
    check_executor(executor)
    one_way = checks.flag("one_way", one_way)
    seed = checks.seed(seed)
    uncertain = Parameters.of(parameters, draws, seed)
    base_case = uncertain.base_case()
    _check_takes(build, base_case)
    _check_named(policies)
    discounts: Mapping[str, float] = {}
    if isinstance(discount, Mapping):
        discounts, discount = discount, None
    request = Request(discount, criterion, horizon, terminal_values, goal, avoid, minimize)
    builder = Builder(
        build, functools.partial(as_solvable, criterion=criterion), request, discounts
    )

    with ExitStack() as stack:
        report = stack.enter_context(progress("Analyzing"))
        with naming_failure("The base case", base_case):
            base = builder(base_case)
            bound = _bound_to(base, policies, seed)
            evaluator = Evaluator(bound, policies is None, base.measures, base.sign)
            at_base = evaluator.evaluate([base])
        model = base.model
        runner = Runner(Study(builder, evaluator), model._num_outcomes, stack, report)
        if executor is not None:
            runner.use(executor)
        found = runner.draws(uncertain.drawn())
        setting = Setting.of(uncertain, seed, evaluator, base, found)
        sweeps = None
        if one_way:
            sweeps = one_way_analysis(
                uncertain, setting.names, lambda some: setting.choice(runner.one_way(some))
            )
    files = files_among(parameters, *(policies or {}).values())
    return Sensitivity(setting, at_base, found, sweeps).computed_from(*model.files, *files)


def _check_takes(build: Build, scenario: Scenario) -> None:
    if not callable(build):
        raise SterlingError(
            "build must be a function that takes the parameters by name and returns a model, not "
            f"a {type(build).__name__}."
        )
    try:
        signature = inspect.signature(build)
    except ValueError:  # Built-in functions have no signature.
        return
    try:
        signature.bind_partial(**scenario)
        signature.bind(**scenario)
    except TypeError as error:
        raise SterlingError(
            f"build takes {', '.join(signature.parameters) or 'nothing'}, and the parameters are "
            f"{', '.join(scenario)}: {error}."
        ) from None


def _check_named(policies: object) -> None:
    if policies is None:
        return
    if not isinstance(policies, Mapping) or not policies:
        raise SterlingError(
            "policies must be a dict from names to policies, such as {'current': rule}, not "
            f"{policies!r:.80}."
        )
    for name in policies:
        if not isinstance(name, str):
            raise SterlingError(
                f"policies must be a dict from names to policies, and {name!r:.80} is not text. "
                "To give one policy, write {'name': policy}."
            )


def _bound_to(
    base: Case, policies: "Mapping[str, PolicyLike] | None", seed: int
) -> dict[str, BasePolicy]:
    """Policies that go by the labels of states, so that they suit the other models too."""
    if policies is None:
        return {"base": _listed(base.solution().policy)}
    bound = {}
    for name, given in policies.items():
        with naming_policy(name):
            bound[name] = _listed(
                policy_on_model(loaded(given), base.model, base.objective.discount, seed)
            )
    return bound


def _listed(policy: BasePolicy) -> BasePolicy:
    """A policy for each step that holds its tables, since a solution's cache cannot be pickled."""
    if not isinstance(policy, StagedPolicy):
        return policy
    tables = list(map(policy.at, range(policy.horizon)))
    return StagedPolicy(policy.horizon, tables.__getitem__, policy.provenance)
