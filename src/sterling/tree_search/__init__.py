"""Search from one state (Silver, lecture 8)."""

from sterling.tree_search.forward import AlphaBeta, ForwardSearch
from sterling.tree_search.mcts import MCTS, MonteCarloSearch
from sterling.tree_search.td_search import TDSearch

PLANNERS = {
    "forward-search": ForwardSearch,
    "alpha-beta": AlphaBeta,
    "monte-carlo-search": MonteCarloSearch,
    "mcts": MCTS,
    "td-search": TDSearch,
}
"""Every planner, by its name on the command line."""
