"""Good sequential decisions from a model, a simulator or a log, with honest error bounds."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

# A name's module is imported on first use, so that a program pays only for what it needs.
_HOMES = {
    "agents": [
        "FittedQ",
        "LSPI",
        "Dyna",
        "PrioritizedSweeping",
        "Dyna2",
        "RMax",
        "PosteriorSampling",
        "EpsilonGreedy",
        "UCB",
        "ThompsonSampling",
        "GradientBandit",
        "Gittins",
        "LinUCB",
        "DQN",
        "A2C",
        "A3C",
        "PPO",
        "ActorCritic",
        "FiniteDifference",
        "NaturalActorCritic",
        "Reinforce",
        "TD",
        "LSTD",
        "DifferentialSarsa",
        "DoubleQLearning",
        "EmphaticTD",
        "ExpectedSarsa",
        "GradientQ",
        "GradientTD",
        "MonteCarlo",
        "MonteCarloControl",
        "QLearning",
        "Sarsa",
    ],
    "compiled": ["part"],
    "errors": ["Diverged", "SterlingError"],
    "experiments.batch": ["train_batch"],
    "experiments.comparing": ["compare"],
    "experiments.comparison": ["Comparison"],
    "experiments.contract": ["check_agent"],
    "experiments.estimate": ["Estimate"],
    "experiments.evaluation": ["evaluate"],
    "experiments.simulator_contract": ["check_simulator"],
    "experiments.training": ["load", "train"],
    "functions": [
        "Grid",
        "Network",
        "Convolutional",
        "Aggregate",
        "Fourier",
        "Linear",
        "Polynomial",
        "RadialBasis",
        "Table",
        "Tiles",
    ],
    "loop.agent": ["Agent"],
    "loop.learner": ["Interrupted", "Learner"],
    "models": ["MDP", "read_model"],
    "models.markov": ["MarkovChain"],
    "models.mrp": ["MRP"],
    "planning.solution": ["Solution"],
    "planning.solving": ["solve"],
    "planning.stepping": ["sweeps"],
    "policies.fixed": ["Policy"],
    "policies.schedules": ["Decay", "Visits"],
    "simulators.dynamics": ["Simulator"],
    "experiments.gradient": ["policy_gradient"],
    "agents.bandits.gittins": ["gittins_index"],
    "modeling": [
        "GaussianProcess",
        "LinearExpectation",
        "LinearGaussian",
        "NeuralModel",
        "TableLookup",
    ],
    "models.log": ["Log", "read_log"],
    "experiments.collecting": ["collect"],
    "experiments.searching": ["search", "Searcher"],
    "experiments.playing": ["play"],
    "lookahead.mcts": ["MCTS", "MonteCarloSearch"],
    "lookahead.forward": ["AlphaBeta", "ForwardSearch"],
    "lookahead.td_search": ["TDSearch"],
    "simulators.bandits": ["Bandit"],
    "simulators.games": ["Game"],
    "experiments.from_logs": ["improve"],
    "models.pomdp": ["POMDP"],
    "simulators.linear_quadratic": ["LinearQuadratic"],
    "experiments.approximating": ["discretize", "fitted_value_iteration"],
}
_HOME_OF = {name: home for home, names in _HOMES.items() for name in names}

if TYPE_CHECKING:
    from sterling import problems as problems
    from sterling.agents import A2C as A2C
    from sterling.agents import A3C as A3C
    from sterling.agents import DQN as DQN
    from sterling.agents import LSPI as LSPI
    from sterling.agents import LSTD as LSTD
    from sterling.agents import PPO as PPO
    from sterling.agents import TD as TD
    from sterling.agents import UCB as UCB
    from sterling.agents import ActorCritic as ActorCritic
    from sterling.agents import DifferentialSarsa as DifferentialSarsa
    from sterling.agents import DoubleQLearning as DoubleQLearning
    from sterling.agents import Dyna as Dyna
    from sterling.agents import Dyna2 as Dyna2
    from sterling.agents import EmphaticTD as EmphaticTD
    from sterling.agents import EpsilonGreedy as EpsilonGreedy
    from sterling.agents import ExpectedSarsa as ExpectedSarsa
    from sterling.agents import FiniteDifference as FiniteDifference
    from sterling.agents import FittedQ as FittedQ
    from sterling.agents import Gittins as Gittins
    from sterling.agents import GradientBandit as GradientBandit
    from sterling.agents import GradientQ as GradientQ
    from sterling.agents import GradientTD as GradientTD
    from sterling.agents import LinUCB as LinUCB
    from sterling.agents import MonteCarlo as MonteCarlo
    from sterling.agents import MonteCarloControl as MonteCarloControl
    from sterling.agents import NaturalActorCritic as NaturalActorCritic
    from sterling.agents import PosteriorSampling as PosteriorSampling
    from sterling.agents import PrioritizedSweeping as PrioritizedSweeping
    from sterling.agents import QLearning as QLearning
    from sterling.agents import Reinforce as Reinforce
    from sterling.agents import RMax as RMax
    from sterling.agents import Sarsa as Sarsa
    from sterling.agents import ThompsonSampling as ThompsonSampling
    from sterling.agents.bandits.gittins import gittins_index as gittins_index
    from sterling.compiled import part as part
    from sterling.errors import Diverged as Diverged
    from sterling.errors import SterlingError as SterlingError
    from sterling.experiments.approximating import discretize as discretize
    from sterling.experiments.approximating import fitted_value_iteration as fitted_value_iteration
    from sterling.experiments.batch import train_batch as train_batch
    from sterling.experiments.collecting import collect as collect
    from sterling.experiments.comparing import compare as compare
    from sterling.experiments.comparison import Comparison as Comparison
    from sterling.experiments.contract import check_agent as check_agent
    from sterling.experiments.estimate import Estimate as Estimate
    from sterling.experiments.evaluation import evaluate as evaluate
    from sterling.experiments.from_logs import improve as improve
    from sterling.experiments.gradient import policy_gradient as policy_gradient
    from sterling.experiments.playing import play as play
    from sterling.experiments.searching import Searcher as Searcher
    from sterling.experiments.searching import search as search
    from sterling.experiments.simulator_contract import check_simulator as check_simulator
    from sterling.experiments.training import load as load
    from sterling.experiments.training import train as train
    from sterling.functions import Aggregate as Aggregate
    from sterling.functions import Convolutional as Convolutional
    from sterling.functions import Fourier as Fourier
    from sterling.functions import Grid as Grid
    from sterling.functions import Linear as Linear
    from sterling.functions import Network as Network
    from sterling.functions import Polynomial as Polynomial
    from sterling.functions import RadialBasis as RadialBasis
    from sterling.functions import Table as Table
    from sterling.functions import Tiles as Tiles
    from sterling.lookahead.forward import AlphaBeta as AlphaBeta
    from sterling.lookahead.forward import ForwardSearch as ForwardSearch
    from sterling.lookahead.mcts import MCTS as MCTS
    from sterling.lookahead.mcts import MonteCarloSearch as MonteCarloSearch
    from sterling.lookahead.td_search import TDSearch as TDSearch
    from sterling.loop.agent import Agent as Agent
    from sterling.loop.learner import Interrupted as Interrupted
    from sterling.loop.learner import Learner as Learner
    from sterling.modeling import GaussianProcess as GaussianProcess
    from sterling.modeling import LinearExpectation as LinearExpectation
    from sterling.modeling import LinearGaussian as LinearGaussian
    from sterling.modeling import NeuralModel as NeuralModel
    from sterling.modeling import TableLookup as TableLookup
    from sterling.models import MDP as MDP
    from sterling.models import read_model as read_model
    from sterling.models.log import Log as Log
    from sterling.models.log import read_log as read_log
    from sterling.models.markov import MarkovChain as MarkovChain
    from sterling.models.mrp import MRP as MRP
    from sterling.models.pomdp import POMDP as POMDP
    from sterling.planning.solution import Solution as Solution
    from sterling.planning.solving import solve as solve
    from sterling.planning.stepping import sweeps as sweeps
    from sterling.policies.fixed import Policy as Policy
    from sterling.policies.schedules import Decay as Decay
    from sterling.policies.schedules import Visits as Visits
    from sterling.simulators.bandits import Bandit as Bandit
    from sterling.simulators.dynamics import Simulator as Simulator
    from sterling.simulators.games import Game as Game
    from sterling.simulators.linear_quadratic import LinearQuadratic as LinearQuadratic
else:
    __all__ = sorted([*_HOME_OF, "problems"])

    def __getattr__(name: str) -> Any:
        if name == "problems":
            return import_module("sterling.problems")
        if name not in _HOME_OF:
            raise AttributeError(f"module 'sterling' has no attribute {name!r}")
        globals()[name] = getattr(import_module(f"sterling.{_HOME_OF[name]}"), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
