"""The forms in which users give the parts of a model.

A state or an action is any hashable label. pandas objects are matched by label, and arrays follow
the order of the model's states and actions.
"""

from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from numpy.typing import ArrayLike

from sterling.arrays import Array
from sterling.files import PathLike

if TYPE_CHECKING:
    import pandas as pd
    from scipy.sparse import sparray, spmatrix

LabelsLike: TypeAlias = "Sequence[Hashable] | Array | pd.Index | pd.Series"
"""States, actions or observations, in order."""

MatrixLike: TypeAlias = "ArrayLike | sparray | spmatrix | pd.DataFrame"
"""One matrix: dense, sparse or a frame."""

MatricesLike: TypeAlias = "ArrayLike | Sequence[MatrixLike] | Mapping[Any, MatrixLike]"
"""An array with three axes, or a matrix for each action in a list or a mapping."""

ArrayRewardsLike: TypeAlias = "MatricesLike | MatrixLike | pd.Series"
"""The `R` that goes with a `P`: rewards by state, by state and action, or shaped like `P`."""

StateValuesLike: TypeAlias = (
    "ArrayLike | Mapping[Any, float] | pd.Series | pd.DataFrame | Callable[..., float]"
)
"""A number for each state, or one number for all of them."""

RewardsLike: TypeAlias = "str | StateValuesLike"
"""Other rewards for a model that exists: the name of one of its measures, or numbers by state, by
state and action, or by transition."""

AmbiguityLike: TypeAlias = "float | RewardsLike | Mapping[Any, Any] | PathLike"
"""An L1 distance: one for the whole model, or one for each state or each state and action."""

WeightsLike: TypeAlias = "Mapping[str, float] | pd.Series"
"""A number for each of some measures."""

StartLike: TypeAlias = (
    "Hashable | Mapping[Any, float] | ArrayLike | pd.Series | pd.DataFrame | PathLike"
)
"""One state, or a probability for each state, which may be in a table or a file."""

FirstStatesLike: TypeAlias = "Hashable | Collection[Hashable] | Mapping[Any, float] | pd.Series"
"""A start for a model whose states are not known yet: a state, a list of equally likely states, or
the probability of each of some states."""

StatesBoxLike: TypeAlias = "range | Sequence[Any]"
"""The range of a state that is an integer, or a range for each of its integers."""

StatesLike: TypeAlias = "Hashable | Collection[Hashable] | pd.Series | Callable[[Any], bool]"
"""One state, a list of states, a flag for each state, or a function of the state."""

TerminalLike: TypeAlias = StatesLike

ActionsLike: TypeAlias = "Iterable[Hashable] | Callable[..., object]"
"""The actions of every state, or a function that gives those of one state."""

FlagsLike: TypeAlias = "ArrayLike | pd.DataFrame | pd.Series"
"""A flag for each state and action."""

AvailableLike: TypeAlias = "FlagsLike | Mapping[Any, object] | Callable[[Any], object]"
"""A flag for each state and action, or the actions of each state."""

Amounts: TypeAlias = float | Mapping[str, float] | tuple[float, ...]
"""A reward, or a dict or a NamedTuple of several measures."""

Outcome: TypeAlias = tuple[float, Hashable, Amounts] | tuple[float, Hashable, Amounts, bool]
"""A probability, a next state, a reward and, optionally, whether the episode ends."""

OutcomesFunction: TypeAlias = Callable[..., Any]
"""A function from a state, an action and perhaps the step to an iterable of `Outcome`."""

RewardRate: TypeAlias = Callable[[Any, Any], Amounts]
"""A function from a state and an action to what they pay per unit of time."""

TableLike: TypeAlias = "pd.DataFrame | Mapping[str, ArrayLike] | Sequence[Mapping[str, object]]"
"""A frame, a dict of columns or a list of rows."""

ColumnsLike: TypeAlias = Mapping[str, str | int | Sequence[str | int]]
"""The heading or the position of the column, or columns, of each role."""
