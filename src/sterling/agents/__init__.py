"""One file per algorithm."""

from sterling.agents.double_q_learning import DoubleQLearning
from sterling.agents.expected_sarsa import ExpectedSarsa
from sterling.agents.q_learning import QLearning
from sterling.agents.sarsa import Sarsa
from sterling.loop.agent import Agent

AGENTS: dict[str, type[Agent]] = {
    "q-learning": QLearning,
    "sarsa": Sarsa,
    "expected-sarsa": ExpectedSarsa,
    "double-q-learning": DoubleQLearning,
}
"""Every agent, by its name on the command line."""

__all__ = ["AGENTS", "DoubleQLearning", "ExpectedSarsa", "QLearning", "Sarsa"]
