"""The list of all agents."""

from sterling.agents.bandits.epsilon_greedy import EpsilonGreedy
from sterling.agents.bandits.gittins import Gittins
from sterling.agents.bandits.gradient_bandit import GradientBandit
from sterling.agents.bandits.lin_ucb import LinUCB
from sterling.agents.bandits.thompson import ThompsonSampling
from sterling.agents.bandits.ucb import UCB
from sterling.agents.batch.fitted_q import FittedQ
from sterling.agents.batch.lspi import LSPI
from sterling.agents.continuous_control.sac import SAC
from sterling.agents.continuous_control.td3 import TD3
from sterling.agents.control.differential_sarsa import DifferentialSarsa
from sterling.agents.control.double_q_learning import DoubleQLearning
from sterling.agents.control.dqn import DQN
from sterling.agents.control.expected_sarsa import ExpectedSarsa
from sterling.agents.control.monte_carlo_control import MonteCarloControl
from sterling.agents.control.q_learning import QLearning
from sterling.agents.control.sarsa import Sarsa
from sterling.agents.model_based.dyna import Dyna
from sterling.agents.model_based.dyna_2 import Dyna2
from sterling.agents.model_based.posterior_sampling import PosteriorSampling
from sterling.agents.model_based.prioritized_sweeping import PrioritizedSweeping
from sterling.agents.model_based.r_max import RMax
from sterling.agents.policy_gradient.a2c import A2C, A3C
from sterling.agents.policy_gradient.actor_critic import ActorCritic
from sterling.agents.policy_gradient.finite_difference import FiniteDifference
from sterling.agents.policy_gradient.natural import NaturalActorCritic
from sterling.agents.policy_gradient.ppo import PPO
from sterling.agents.policy_gradient.reinforce import Reinforce
from sterling.agents.prediction.emphatic_td import EmphaticTD
from sterling.agents.prediction.gradient_td import GradientQ, GradientTD
from sterling.agents.prediction.lstd import LSTD
from sterling.agents.prediction.monte_carlo import MonteCarlo
from sterling.agents.prediction.td import TD
from sterling.agents.self_play.alpha_zero import AlphaZero
from sterling.agents.self_play.tree_strap import TreeStrap
from sterling.training.agent import Agent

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
    "sac": SAC,
    "td3": TD3,
    "dyna": Dyna,
    "prioritized-sweeping": PrioritizedSweeping,
    "dyna-2": Dyna2,
    "r-max": RMax,
    "posterior-sampling": PosteriorSampling,
    "alpha-zero": AlphaZero,
    "tree-strap": TreeStrap,
    "epsilon-greedy": EpsilonGreedy,
    "ucb": UCB,
    "thompson-sampling": ThompsonSampling,
    "gradient-bandit": GradientBandit,
    "gittins": Gittins,
    "lin-ucb": LinUCB,
    "fitted-q": FittedQ,
    "lspi": LSPI,
}
"""Every agent, by its name on the command line."""
