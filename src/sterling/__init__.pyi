# The public names. Each one's module is imported when it is first used.
from . import problems as problems
from .agents.bandits.epsilon_greedy import EpsilonGreedy as EpsilonGreedy
from .agents.bandits.gittins import Gittins as Gittins, gittins_index as gittins_index
from .agents.bandits.gradient_bandit import GradientBandit as GradientBandit
from .agents.bandits.lin_ucb import LinUCB as LinUCB
from .agents.bandits.thompson import ThompsonSampling as ThompsonSampling
from .agents.bandits.ucb import UCB as UCB
from .agents.batch.fitted_q import FittedQ as FittedQ
from .agents.batch.lspi import LSPI as LSPI
from .agents.continuous_control.sac import SAC as SAC
from .agents.continuous_control.td3 import TD3 as TD3
from .agents.control.differential_sarsa import DifferentialSarsa as DifferentialSarsa
from .agents.control.double_q_learning import DoubleQLearning as DoubleQLearning
from .agents.control.dqn import DQN as DQN
from .agents.control.expected_sarsa import ExpectedSarsa as ExpectedSarsa
from .agents.control.monte_carlo_control import MonteCarloControl as MonteCarloControl
from .agents.control.q_learning import QLearning as QLearning
from .agents.control.sarsa import Sarsa as Sarsa
from .agents.model_based.dyna import Dyna as Dyna
from .agents.model_based.dyna_2 import Dyna2 as Dyna2
from .agents.model_based.posterior_sampling import PosteriorSampling as PosteriorSampling
from .agents.model_based.prioritized_sweeping import PrioritizedSweeping as PrioritizedSweeping
from .agents.model_based.r_max import RMax as RMax
from .agents.policy_gradient.a2c import A2C as A2C, A3C as A3C
from .agents.policy_gradient.actor_critic import ActorCritic as ActorCritic
from .agents.policy_gradient.finite_difference import FiniteDifference as FiniteDifference
from .agents.policy_gradient.natural import NaturalActorCritic as NaturalActorCritic
from .agents.policy_gradient.ppo import PPO as PPO
from .agents.policy_gradient.reinforce import Reinforce as Reinforce
from .agents.prediction.emphatic_td import EmphaticTD as EmphaticTD
from .agents.prediction.gradient_td import GradientQ as GradientQ, GradientTD as GradientTD
from .agents.prediction.lstd import LSTD as LSTD
from .agents.prediction.monte_carlo import MonteCarlo as MonteCarlo
from .agents.prediction.td import TD as TD
from .agents.replay import Minibatch as Minibatch, ReplayBuffer as ReplayBuffer
from .agents.self_play.alpha_zero import AlphaZero as AlphaZero
from .agents.self_play.tree_strap import TreeStrap as TreeStrap
from .agents.settings import Control as Control
from .analysis.constrained.solution import ConstrainedSolution as ConstrainedSolution
from .analysis.frontier.result import Frontier as Frontier
from .analysis.rules.result import SimpleRules as SimpleRules
from .analysis.rules.tuning import Tuning as Tuning
from .analysis.sensitivity.cost_effectiveness import CostEffectiveness as CostEffectiveness
from .analysis.sensitivity.result import Sensitivity as Sensitivity
from .api.approximate_dp import (
    Approximation as Approximation,
    discretize as discretize,
    fitted_value_iteration as fitted_value_iteration,
)
from .api.check_agent import check_agent as check_agent
from .api.check_simulator import check_simulator as check_simulator
from .api.collect import collect as collect
from .api.compare import compare as compare
from .api.evaluate import evaluate as evaluate
from .api.frontier import frontier as frontier
from .api.improve import Improvement as Improvement, improve as improve
from .api.load import load as load
from .api.play import play as play
from .api.policy_gradient import (
    PolicyGradient as PolicyGradient,
    policy_gradient as policy_gradient,
)
from .api.record import record as record
from .api.search import search as search
from .api.sensitivity import sensitivity as sensitivity
from .api.solve import solve as solve
from .api.train import train as train
from .api.train_batch import train_batch as train_batch
from .api.tune import tune as tune
from .comparison.result import Comparison as Comparison
from .compiled import part as part
from .errors import Diverged as Diverged, SterlingError as SterlingError
from .evaluation.estimate import (
    Estimate as Estimate,
    ExactEstimate as ExactEstimate,
)
from .evaluation.filming import Recording as Recording
from .evaluation.matches import Match as Match
from .evaluation.off_policy import LogEstimate as LogEstimate
from .evaluation.tournament import Pairing as Pairing, Tournament as Tournament
from .functions import (
    Aggregate as Aggregate,
    Convolutional as Convolutional,
    Fourier as Fourier,
    Grid as Grid,
    Linear as Linear,
    Network as Network,
    Polynomial as Polynomial,
    RadialBasis as RadialBasis,
    Table as Table,
    Tiles as Tiles,
)
from .functions.learned_policy import LearnedPolicy as LearnedPolicy
from .functions.networks.batched_network import BatchedNetwork as BatchedNetwork
from .functions.recurrent_policy import RecurrentPolicy as RecurrentPolicy
from .learned_models import (
    GaussianProcess as GaussianProcess,
    LinearExpectation as LinearExpectation,
    LinearGaussian as LinearGaussian,
    NeuralModel as NeuralModel,
    TableLookup as TableLookup,
)
from .learned_models.fitted import FittedModel as FittedModel
from .models import MDP as MDP, read_model as read_model
from .models.log import Log as Log, read_log as read_log
from .models.markov import MarkovChain as MarkovChain
from .models.mdp import MRP as MRP
from .models.pomdp import POMDP as POMDP
from .policies.base import BasePolicy as BasePolicy
from .policies.fixed import Policy as Policy, StagedPolicy as StagedPolicy
from .policies.lottery import Lottery as Lottery
from .policies.rules import RulePolicy as RulePolicy
from .policies.schedules import Decay as Decay, Visits as Visits
from .simulators.bandit_problem import Bandit as Bandit
from .simulators.dynamics import Simulator as Simulator
from .simulators.games import Game as Game, Position as Position
from .simulators.linear_quadratic import LinearQuadratic as LinearQuadratic
from .simulators.steps import Transition as Transition
from .solvers.backups.solution import RegularizedSolution as RegularizedSolution
from .solvers.interval import Interval as Interval
from .solvers.measured import Measures as Measures
from .solvers.pomdp.policy import BeliefPolicy as BeliefPolicy
from .solvers.pomdp.solution import BeliefSolution as BeliefSolution
from .solvers.riccati import RiccatiSolution as RiccatiSolution
from .solvers.solution import Solution as Solution
from .solvers.stepping import Sweep as Sweep, sweeps as sweeps
from .training.agent import Agent as Agent, setting as setting
from .training.learner import Interrupted as Interrupted, Learner as Learner
from .training.live_bandits import Decision as Decision
from .training.task import Task as Task
from .tree_search.forward import AlphaBeta as AlphaBeta, ForwardSearch as ForwardSearch
from .tree_search.mcts import MCTS as MCTS, MonteCarloSearch as MonteCarloSearch
from .tree_search.searcher import Choice as Choice, Searcher as Searcher
from .tree_search.td_search import TDSearch as TDSearch

__version__: str
