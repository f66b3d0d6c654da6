"""Safe policy improvement: some of a log's episodes choose the policy, and the rest estimate it."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sterling.arrays import Array
from sterling.errors import SterlingError
from sterling.models.log import Log
from sterling.models.log_identity import provenance_of, split_episodes
from sterling.offline.availability import AvailableLike, availability_function
from sterling.offline.estimating import Estimator
from sterling.offline.improving_rules import RuleFinder, changes_by_rule, with_behavior
from sterling.offline.improving_table import TableFinder
from sterling.offline.on_covariates import GIVEN_BEHAVIOR, CovariateEstimator
from sterling.offline.on_labels import LabelEstimator
from sterling.offline.study import Study
from sterling.offline.targets import QueryStates, finite_actions, policy_on_log, target_policy
from sterling.policies.advice import AdviceByStage, AdviceTable
from sterling.policies.base import BasePolicy
from sterling.policies.rules import RulePolicy
from sterling.spaces import Labels

# All these are ours.
_PIECES_OF_ONE_EPISODE = 100
"""A log of a single episode is cut into so many, to be split in two."""
_REFUTING_ERRORS = 6
_SHARE_FOR_A_TABLE = 0.5
_SHARE_FOR_RULES = 0.75
"""The share of the episodes that chooses. A tree needs more rows than its one estimate does."""


class PolicyImprovement(NamedTuple):
    policy: AdviceTable | AdviceByStage | RulePolicy
    held_out: Estimator
    changed: float
    """The share of the log's decisions that would have been another."""
    changes: dict[str, Array]
    """A table of the probabilities before and after."""


def improve_policy(
    study: Study, available: AvailableLike | None, given_behavior: object, depth: int
) -> PolicyImprovement:
    """The other arguments are those of `improve`."""
    log = study.log
    behavior = None if given_behavior is None else policy_on_log(given_behavior, log)
    share = _SHARE_FOR_A_TABLE if isinstance(log.states, Labels) else _SHARE_FOR_RULES
    if log.episodes > 1:
        provenance = provenance_of(log, share, study.seed)
    else:
        provenance = provenance_of(log)
        study = replace(study, log=log.followed().in_pieces(_PIECES_OF_ONE_EPISODE))
        if study.log.episodes < 2:
            raise SterlingError("improve needs at least two episodes, or one of several steps.")
    if behavior is not None:
        with_probabilities = _with_probabilities_of(behavior, study.log)
        if not isinstance(log.states, Labels):
            study = replace(study, log=with_probabilities)
    chooses = split_episodes(study.log, share, study.seed)
    chooser = study.estimator(chooses)

    if isinstance(chooser, LabelEstimator):
        found = TableFinder(study.model, chooser, available, behavior, provenance).find()
        held_out = study.estimator(~chooses)
        return PolicyImprovement(found.policy, held_out, found.changed, found.changes)
    assert isinstance(chooser, CovariateEstimator)
    allowed = None if available is None else availability_function(available, log)
    rules = with_behavior(RuleFinder(chooser, depth, allowed).policy(), chooser, behavior)
    rules = replace(rules, files=(log.name,), provenance=provenance)
    changed, changes = changes_by_rule(rules, study.data.log, study.data.step)
    return PolicyImprovement(rules, study.estimator(~chooses), changed, changes)


def _with_probabilities_of(behavior: BasePolicy, log: Log) -> Log:
    """The log, with the probabilities of a known behavior. One that it contradicts is refused."""
    rows = log.rows
    actions = finite_actions(log)
    each = np.arange(len(log))
    queries = QueryStates(rows.state, each - log.offsets[log.episode], each, each)
    target = target_policy(behavior, log, queries)
    is_defined = ~(target.undefined | target.as_before)
    if not (isinstance(log.states, Labels) or is_defined.all()):
        state = log.states.decode(rows.state[is_defined.argmin()])
        raise SterlingError(f"behavior has no action in {state!r}.")
    probability = target.probabilities[each, rows.action]
    if (is_wrong := is_defined & (probability == 0)).any():
        row = int(is_wrong.argmax())
        raise SterlingError(
            f"behavior never takes {actions[rows.action[row]]!r} in "
            f"{log.states.decode(rows.state[row])!r}, but {log.name} does."
        )
    given = target.probabilities[is_defined]
    seen = np.bincount(rows.action[is_defined], minlength=len(actions))
    errors = np.abs(seen - given.sum(axis=0)) / np.sqrt((given * (1 - given)).sum(axis=0) + 1)
    if errors.max() > _REFUTING_ERRORS:
        action = int(errors.argmax())
        raise SterlingError(
            f"behavior would take {actions[action]!r} about {given[:, action].sum():,.0f} times, "
            f"but {log.name} has it {seen[action]:,} times. Correct it, or leave it out."
        )
    if rows.probability is not None:
        return log
    notes = {**log.notes, GIVEN_BEHAVIOR: "from behavior="}
    rows = rows._replace(probability=probability)
    return Log.of(log.states, log.actions, rows, log.offsets, log.sign, log.name, notes)
