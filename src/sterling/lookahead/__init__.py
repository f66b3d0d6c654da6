"""Search from one state (Silver, lecture 8)."""

from sterling.lookahead.forward import AlphaBeta, ForwardSearch
from sterling.lookahead.mcts import MCTS, MonteCarloSearch
from sterling.lookahead.td_search import TDSearch

PLANNERS = {
    "forward-search": ForwardSearch,
    "alpha-beta": AlphaBeta,
    "monte-carlo-search": MonteCarloSearch,
    "mcts": MCTS,
    "td-search": TDSearch,
}
"""Every planner, by its name on the command line."""
