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
from .agents.differential_sarsa import DifferentialSarsa as DifferentialSarsa
from .agents.double_q_learning import DoubleQLearning as DoubleQLearning
from .agents.dqn import DQN as DQN
from .agents.dyna import Dyna as Dyna
from .agents.dyna_2 import Dyna2 as Dyna2
from .agents.emphatic_td import EmphaticTD as EmphaticTD
from .agents.expected_sarsa import ExpectedSarsa as ExpectedSarsa
from .agents.gradient.a2c import A2C as A2C, A3C as A3C
from .agents.gradient.actor_critic import ActorCritic as ActorCritic
from .agents.gradient.finite_difference import FiniteDifference as FiniteDifference
from .agents.gradient.natural import NaturalActorCritic as NaturalActorCritic
from .agents.gradient.ppo import PPO as PPO
from .agents.gradient.reinforce import Reinforce as Reinforce
from .agents.gradient_td import GradientQ as GradientQ, GradientTD as GradientTD
from .agents.lstd import LSTD as LSTD
from .agents.monte_carlo import MonteCarlo as MonteCarlo
from .agents.monte_carlo_control import MonteCarloControl as MonteCarloControl
from .agents.posterior_sampling import PosteriorSampling as PosteriorSampling
from .agents.prioritized_sweeping import PrioritizedSweeping as PrioritizedSweeping
from .agents.q_learning import QLearning as QLearning
from .agents.r_max import RMax as RMax
from .agents.sarsa import Sarsa as Sarsa
from .agents.td import TD as TD
from .compiled import part as part
from .errors import Diverged as Diverged, SterlingError as SterlingError
from .experiments.approximating import (
    discretize as discretize,
    fitted_value_iteration as fitted_value_iteration,
)
from .experiments.batch import train_batch as train_batch
from .experiments.collecting import collect as collect
from .experiments.comparing import compare as compare
from .experiments.comparison import Comparison as Comparison
from .experiments.contract import check_agent as check_agent
from .experiments.estimate import Estimate as Estimate
from .experiments.evaluation import evaluate as evaluate
from .experiments.from_logs import improve as improve
from .experiments.gradient import policy_gradient as policy_gradient
from .experiments.playing import play as play
from .experiments.searching import Searcher as Searcher, search as search
from .experiments.simulator_contract import check_simulator as check_simulator
from .experiments.training import load as load, train as train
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
from .lookahead.forward import AlphaBeta as AlphaBeta, ForwardSearch as ForwardSearch
from .lookahead.mcts import MCTS as MCTS, MonteCarloSearch as MonteCarloSearch
from .lookahead.td_search import TDSearch as TDSearch
from .loop.agent import Agent as Agent
from .loop.learner import Interrupted as Interrupted, Learner as Learner
from .modeling import (
    GaussianProcess as GaussianProcess,
    LinearExpectation as LinearExpectation,
    LinearGaussian as LinearGaussian,
    NeuralModel as NeuralModel,
    TableLookup as TableLookup,
)
from .models import MDP as MDP, read_model as read_model
from .models.log import Log as Log, read_log as read_log
from .models.markov import MarkovChain as MarkovChain
from .models.mrp import MRP as MRP
from .models.pomdp import POMDP as POMDP
from .planning.solution import Solution as Solution
from .planning.solving import solve as solve
from .planning.stepping import sweeps as sweeps
from .policies.fixed import Policy as Policy
from .policies.schedules import Decay as Decay, Visits as Visits
from .simulators.bandits import Bandit as Bandit
from .simulators.dynamics import Simulator as Simulator
from .simulators.games import Game as Game
from .simulators.linear_quadratic import LinearQuadratic as LinearQuadratic

__version__: str
