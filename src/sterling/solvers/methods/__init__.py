"""The methods of dynamic programming.

A method is a generator over a `SolverState`. Each time it yields, it has put a new array in
`solver.values`, which is then backed up. It knows nothing of stopping or of proofs, and it returns
only when it can get no further.
"""

from collections.abc import Callable, Iterator
from typing import TypeAlias

from sterling.solvers.methods import classic
from sterling.solvers.methods.adaptive import auto
from sterling.solvers.methods.linear_program import linear_program
from sterling.solvers.methods.prioritized import prioritized_sweeping
from sterling.solvers.methods.real_time import real_time
from sterling.solvers.solver_state import SolverState

Method: TypeAlias = Callable[[SolverState], Iterator[None]]

METHODS: dict[str, Method] = {
    "auto": auto,
    "value_iteration": classic.value_iteration,
    "q_iteration": classic.q_iteration,
    "policy_iteration": classic.policy_iteration,
    "modified_policy_iteration": classic.modified_policy_iteration,
    "in_place": classic.in_place,
    "prioritized_sweeping": prioritized_sweeping,
    "real_time": real_time,
    "linear_program": linear_program,
}

EVALUATION_METHODS: dict[str, Method] = {
    "auto": auto,
    "direct": classic.direct,
    "iterative": classic.value_iteration,
    "in_place": classic.in_place,
}
"""For a chain, in which no state has a choice."""
