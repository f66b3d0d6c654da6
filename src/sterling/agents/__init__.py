"""One file per algorithm."""

from sterling.agents.differential_sarsa import DifferentialSarsa
from sterling.agents.double_q_learning import DoubleQLearning
from sterling.agents.dqn import DQN
from sterling.agents.emphatic_td import EmphaticTD
from sterling.agents.expected_sarsa import ExpectedSarsa
from sterling.agents.gradient.a2c import A2C, A3C
from sterling.agents.gradient.actor_critic import ActorCritic
from sterling.agents.gradient.finite_difference import FiniteDifference
from sterling.agents.gradient.natural import NaturalActorCritic
from sterling.agents.gradient.ppo import PPO
from sterling.agents.gradient.reinforce import Reinforce
from sterling.agents.gradient_td import GradientQ, GradientTD
from sterling.agents.lstd import LSTD
from sterling.agents.monte_carlo import MonteCarlo
from sterling.agents.monte_carlo_control import MonteCarloControl
from sterling.agents.q_learning import QLearning
from sterling.agents.sarsa import Sarsa
from sterling.agents.td import TD
from sterling.loop.agent import Agent

AGENTS: dict[str, type[Agent]] = {
    "monte-carlo": MonteCarlo,
    "td": TD,
    "gradient-td": GradientTD,
    "emphatic-td": EmphaticTD,
    "lstd": LSTD,
    "monte-carlo-control": MonteCarloControl,
    "sarsa": Sarsa,
    "expected-sarsa": ExpectedSarsa,
    "q-learning": QLearning,
    "double-q-learning": DoubleQLearning,
    "gradient-q": GradientQ,
    "differential-sarsa": DifferentialSarsa,
    "dqn": DQN,
    "finite-difference": FiniteDifference,
    "reinforce": Reinforce,
    "actor-critic": ActorCritic,
    "natural-actor-critic": NaturalActorCritic,
    "a2c": A2C,
    "a3c": A3C,
    "ppo": PPO,
}
"""Every agent, by its name on the command line."""

__all__ = [
    "A2C",
    "A3C",
    "AGENTS",
    "DQN",
    "LSTD",
    "PPO",
    "TD",
    "ActorCritic",
    "DifferentialSarsa",
    "DoubleQLearning",
    "EmphaticTD",
    "ExpectedSarsa",
    "FiniteDifference",
    "GradientQ",
    "GradientTD",
    "MonteCarlo",
    "MonteCarloControl",
    "NaturalActorCritic",
    "QLearning",
    "Reinforce",
    "Sarsa",
]
