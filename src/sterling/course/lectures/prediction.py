"""Lecture 4: Monte Carlo and temporal-difference prediction."""

from collections.abc import Mapping

import matplotlib.pyplot as plt
import numpy as np

import sterling as sl
from sterling.course.checking import Checks
from sterling.course.lecture import Lecture, Slider

lecture = Lecture(
    4,
    "Model-free prediction",
    question="How can we find what a policy is worth, if we can only watch it play?",
    answer="""
    We keep an estimate V(s) of each value. After each visit to a state, we move its estimate a
    little toward a *target* that the experience suggests. The methods of this lecture differ only
    in their target.
    """,
    terms={
        "Model-free": "Learning from experience alone, with no table of transitions or rewards.",
        "Monte Carlo (MC)": "The target is the whole return, which is known when the episode ends.",
        "Temporal difference (TD)": "The target is the next reward, plus the estimate for the next "
        "state. Using one estimate to improve another is called *bootstrapping*.",
        "Step size, α": "Alpha: the share of the way that an estimate moves toward its target.",
        "Trace decay, λ": "Lambda, from 0 to 1. It blends TD, at 0, with Monte Carlo, at 1.",
        "RMS error": "The root of the mean squared difference between the estimates and the true "
        "values, over the states.",
    },
)

blackjack = lecture.example(
    "blackjack-prediction",
    "Blackjack",
    methods="Monte Carlo prediction",
    source="Sutton and Barto, example 5.1",
)
blackjack.text("""
    In blackjack you draw cards (*hit*) until you choose to stop (*stick*). You lose at once if your
    total passes 21. Otherwise the dealer draws to 17 or more, and the higher total wins, unless the
    dealer passes 21. A win pays 1, a tie 0 and a loss −1. Face cards count 10.

    The state is your total, the one card that the dealer shows (an ace is 1), and whether you hold
    a *usable ace*, which counts as 11 but may drop to 1. Totals begin at 12, because below that a
    hit is always safe.

    This player sticks only on 20 or 21. Monte Carlo needs no model of the cards. It plays, and
    averages the returns G that followed each state. N counts the visits.
""")
blackjack.equation(
    "A running mean of the returns",
    r"V(S_t) \leftarrow V(S_t) + \frac{1}{N(S_t)}\, [G_t - V(S_t)]",
    "V of the state moves toward the return by one over the number of visits.",
)


@blackjack.demo(Slider("episodes", "Episodes", [1_000, 10_000, 100_000, 500_000]))
def playing_blackjack(checks: Checks, episodes: int = 500_000) -> None:
    """The two top rows, where the player sticks, are the only good ones. The left column is worse
    than its neighbors, because there the dealer shows an ace. With few episodes, the right panel is
    the noisier, because hands with a usable ace are rare.
    """
    game = sl.problems.blackjack(naturals=False)  # 21 in two cards is like any other 21.
    agent = sl.MonteCarlo(policy=lambda hand: "stick" if hand.total >= 20 else "hit")
    learner = sl.train(agent, game, episodes=episodes, seed=0)
    print(f"A total of 20 against a ten is worth about {learner.value((20, 10, False)):.3f}")
    figure = learner.plot_values(limits=(-1, 1))
    figure.suptitle(f"The values after {episodes:,} episodes")
    figure.show()

    # Known results.
    if episodes == 500_000:
        twenty = learner.value((20, 10, False))
        checks.near("The value of 20 against a ten", twenty, 0.434958, 14 / episodes**0.5)
        returns = sl.train(agent, "blackjack", episodes=episodes, seed=0).returns
        topic = "The value of the game, if 21 in two cards beats any other 21"
        checks.near(topic, returns.mean(), -0.350111, 4 / episodes**0.5)


drive = lecture.example(
    "driving-home",
    "Driving home",
    methods="Monte Carlo against TD(0)",
    source="Sutton and Barto, example 6.1",
)
drive.text("""
    At each stage of your drive home, you guess the minutes that are still to go. Today it rains,
    and you get stuck behind a truck. The rewards are the minutes that each stage takes, and γ is 1.
    How should you revise your guesses for tomorrow?

    | place | office | car | exit | truck | street | home |
    |---|---|---|---|---|---|---|
    | minutes so far | 0 | 5 | 20 | 30 | 40 | 43 |
    | guess of the rest | 30 | 35 | 15 | 10 | 3 | 0 |
""")
drive.equation(
    "Monte Carlo moves toward what happened in the end",
    r"V(S_t) \leftarrow V(S_t) + \alpha\, [G_t - V(S_t)]",
    "V of the state moves by alpha times the difference between the return and V.",
)
drive.equation(
    "TD(0), the simplest TD method, moves toward the next guess",
    r"V(S_t) \leftarrow V(S_t) + \alpha\, [R_{t+1} + \gamma V(S_{t+1}) - V(S_t)]",
    "V of the state moves by alpha times the reward plus gamma V of the next state, minus V.",
)


@drive.demo(Slider("step_size", "Step size α", [0.1, 0.25, 0.5, 0.75, 1]))
def driving(checks: Checks, step_size: float = 1) -> None:
    """Each point is a guess of the whole trip's length. Monte Carlo pulls every guess toward the 43
    minutes that the trip took, so it must wait until you are home. TD pulls each guess toward the
    old guess of the next place, so it can learn on the way.
    """
    places = ["office", "car", "exit", "truck", "street", "home"]
    guesses, minutes = [30, 35, 15, 10, 3, 0], [5, 15, 10, 10, 3]
    so_far = np.cumsum([0, *minutes])
    plt.plot(places, so_far + guesses, "o--", color="gray", label="before the drive")
    learned = {}
    for name, method in [("Monte Carlo", sl.MonteCarlo), ("TD(0)", sl.TD)]:
        agent = method(step_size=step_size, initial_value=guesses)
        driver = sl.Learner(agent, observation_space=6, action_space=1, discount=1)
        for place, taken in enumerate(minutes):
            driver.act(place)
            driver.observe(taken, place + 1, terminated=place == 4)
        learned[name] = driver.values
        print(f"Minutes to go, by {name}:", driver.values.round(1))
        plt.plot(places, so_far + driver.values, "o-", label=f"after {name}")
    plt.title("Revising the guesses of one drive")
    plt.xlabel("Place")
    plt.ylabel("Guess of the whole trip, in minutes")
    plt.legend(loc="lower right")
    plt.show()

    # Known results.
    if step_size == 1:
        for name, known in [("Monte Carlo", [43, 38, 23, 13, 3]), ("TD(0)", [40, 30, 20, 13, 3])]:
            by_place = dict(zip(places, known, strict=False))
            checks.near(f"Minutes to go, by {name} with α = 1", learned[name][:5], by_place)


walk = lecture.example(
    "random-walk",
    "A random walk",
    methods="TD(0), bias and variance",
    source="Sutton and Barto, example 6.2",
)
walk.text("""
    A walker starts in the middle of five states, and steps left or right by the toss of a coin
    until it falls off an end. Only the right end pays. A state's value is therefore the probability
    of leaving on the right: 1/6, 2/6, and so on up to 5/6.
""")


@walk.demo()
def the_walk() -> None:
    """There is nothing to choose, so this is a pure problem of prediction."""
    walk = sl.problems.random_walk()
    print("The true values:", sl.solve(walk).values.round(3))
    walk.plot().show()


walk.text("""
    TD's target holds one step of chance, and Monte Carlo's holds a whole episode of it. TD's target
    has less *variance*, but it has a *bias*, because it leans on estimates that start out wrong.
    Here Monte Carlo learns from *every visit* to a state in an episode. By default it would learn
    only from the *first visit*.
""")
walk.equation(
    "The TD error: how far the target is from the estimate",
    r"\delta_t = R_{t+1} + \gamma V(S_{t+1}) - V(S_t)",
    "Delta is the reward, plus gamma times V of the next state, minus V of this state.",
)


@walk.demo(Slider("step_size", "Step size α", [0.01, 0.02, 0.04, 0.05, 0.1, 0.15]), runs=30)
def walking(checks: Checks, step_size: float = 0.05, runs: int = 100) -> None:
    """A larger α learns faster at first, but leaves more noise in the end. Monte Carlo's targets
    are so noisy that it needs a small α, and does best near 0.02. TD can afford 0.04, where it ends
    with under half the error of the best Monte Carlo.
    """
    agents = {
        "TD(0)": sl.TD(step_size=step_size, initial_value=0.5),
        "Monte Carlo": sl.MonteCarlo(step_size=step_size, initial_value=0.5, first_visit=False),
    }
    table = sl.compare(agents, "random-walk", episodes=100, seeds=runs, metric="value_error")
    print(table.to_frame()[["agent", "final"]])
    table.plot(limits=(0, 0.25)).show()

    # Known results.
    known = {
        "TD(0)": {0.05: 0.036, 0.1: 0.055, 0.15: 0.071},
        "Monte Carlo": {0.01: 0.097, 0.02: 0.082, 0.04: 0.106},
    }
    for (name, errors), final in zip(known.items(), table.to_frame()["final"], strict=True):
        if step_size in errors:
            topic, margin = f"Error of {name} after 100 episodes", 0.003 + 0.18 / runs**0.5
            checks.near(topic, final, {f"α = {step_size}": errors[step_size]}, margin)
    if step_size == 0.05:
        agents["Monte Carlo"] = sl.MonteCarlo(step_size=0.02, initial_value=0.5, first_visit=False)
        table = sl.compare(
            agents, "random-walk", episodes=100, seeds=runs, metric="value_error", points=1
        )
        lead = table.difference("Monte Carlo", "TD(0)", final=True)
        topic = "The lead of TD at 0.05 over Monte Carlo at 0.02, at the low end of its interval"
        checks.between(topic, lead.low, 0, np.inf)


batch = lecture.example(
    "batch-learning",
    "Eight episodes of A and B",
    methods="Batch Monte Carlo and batch TD",
    source="Sutton and Barto, example 6.4",
)
batch.text("""
    You have seen only eight episodes, of two states called A and B. What is A worth?

    | episode | times seen |
    |---|---|
    | A pays 0, then B pays 0 | 1 |
    | B pays 1 | 6 |
    | B pays 0 | 1 |

    In *batch* learning, the same episodes are replayed until the values come to rest. Monte Carlo
    then fits the returns that it saw. TD finds the values of the Markov model that best fits the
    counts N, which is called *certainty equivalence*. A hat marks what is estimated from the data.
""")
batch.equation(
    "Where batch TD comes to rest",
    r"\hat P(s' \mid s) = \frac{N(s, s')}{N(s)}, \qquad V = \hat R + \gamma \hat P\, V",
    "The estimated probability of s prime after s is the share of visits to s that led there, and "
    "V solves the Bellman equation of that estimated model.",
)


@batch.demo()
def replaying(checks: Checks) -> None:
    """Both agree that B is worth 6/8. The only return from A was 0, so Monte Carlo says 0. But A
    has always led to B, so TD says that A is worth what B is.
    """
    episodes = [["A", 0, "B", 0], ["B", 0], *[["B", 1]] * 6]
    learned = {
        "Monte Carlo": sl.train_batch(sl.MonteCarlo(), episodes, discount=1).values,
        "TD(0)": sl.train_batch(sl.TD(), episodes, discount=1).values,
    }
    for shift, name in zip([-0.2, 0.2], learned, strict=True):
        print(f"A and B, by {name}:", learned[name].round(3))
        bars = plt.bar([shift, 1 + shift], learned[name], width=0.4, label=name)
        plt.bar_label(bars, fmt="%.2f")
    plt.title("The same data, and two answers")
    plt.xticks([0, 1], ["A", "B"])
    plt.xlabel("State")
    plt.ylabel("Value")
    plt.ylim(0, 1)
    plt.legend(ncols=2)
    plt.show()

    # Known results.
    checks.near("Values by Monte Carlo", learned["Monte Carlo"], {"A": 0, "B": 0.75})
    checks.near("Values by TD(0)", learned["TD(0)"], {"A": 0.75, "B": 0.75})


def _check_study(
    checks: Checks, name: str, table: sl.Comparison, known: Mapping[str, float]
) -> None:
    """The margin is the known figures' own, and four standard errors."""
    frame = table.to_frame()
    best = frame.loc[frame.groupby("agent", sort=False)["mean"].idxmin()]
    margin = 0.01 + (best["high"] - best["low"]).to_numpy()
    checks.near(f"{name}: the error at the best α", best["mean"], known, margin)
    first, *middle, last = best["mean"]
    lead = min(first, last) - min(middle)
    checks.between(f"{name}: the middle's lead over both ends", lead, 0.04, np.inf)


steps = lecture.example(
    "n-steps",
    "Looking n steps ahead",
    methods="n-step TD",
    source="Sutton and Barto, example 7.1",
)
steps.text("""
    TD(0) looks one step ahead, and Monte Carlo looks all the way. The n-step return lies between
    them: it takes n real rewards, and then trusts the estimate. The walk now has 19 states. Its
    left end pays −1 and its right end pays 1, and the estimates start at 0.
""")
steps.equation(
    "The n-step return",
    r"G_t^{(n)} = R_{t+1} + \ldots + \gamma^{n-1} R_{t+n} + \gamma^n V(S_{t+n})",
    "The n-step return is the discounted sum of the next n rewards, plus gamma to the power n "
    "times V of the state that is reached after them.",
)


@steps.demo(Slider("n", "Steps n", [1, 2, 4, 8, 16, 64]))
def looking_ahead(n: int = 4) -> None:
    """With n = 1, ten episodes have carried the news only a few states in from each end. A larger n
    carries it farther. With a very large n, each episode drags all its states toward whichever end
    it happened to reach.
    """
    walk = sl.problems.random_walk_19()
    true_values = sl.solve(walk).values
    learner = sl.train(sl.TD(n=n, step_size=0.3), walk, episodes=10, seed=0)
    print(f"The RMS error is {np.sqrt(np.mean((learner.values - true_values) ** 2)):.3f}")
    learner.plot_values(beside={"true values": true_values}, limits=(-1.05, 1.05)).show()


@steps.demo(runs=30)
def study_of_n(checks: Checks, runs: int = 100) -> None:
    """Each curve is one n, tried at many step sizes. Compare their lowest points: n = 4 beats both
    ends. A longer return is noisier, so its best step size is smaller. Curves that leave the top of
    the figure go on rising.
    """
    agents = {f"n = {n}": sl.TD(n=n) for n in (1, 2, 4, 8, 16, 32, 64)}
    settings = {"step_size": [0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.6, 0.8, 1]}
    table = sl.compare(
        agents, "random-walk-19", episodes=10, seeds=runs, settings=settings, metric="value_error"
    )
    lowest = table.to_frame().groupby("agent", sort=False)["mean"].min()
    print("The lowest error of each", lowest.round(3).to_string())
    figure = table.plot(against="step_size", limits=(0.24, 0.56))
    figure.axes[0].set(xlabel="Step size α", ylabel="RMS error, over 10 episodes")
    figure.show()

    # Known results.
    known = [0.345, 0.277, 0.264, 0.273, 0.317, 0.365, 0.413]
    _check_study(checks, "n-step TD", table, dict(zip(agents, known, strict=True)))


traces = lecture.example(
    "traces",
    "Looking forward and backward",
    methods="TD(λ), eligibility traces",
    source="Sutton and Barto, figures 12.3, 12.6 and 12.8",
)
traces.text("""
    Why pick one n? The λ-return averages all the n-step returns, and gives each λ times the weight
    of the one before. All the weight that is left at the episode's end, T, goes to the full return
    G. This is the *forward view*, and it must wait for the episode's end.

    The *backward view* gets nearly the same effect as it goes. Each state has an *eligibility
    trace* E, which jumps by 1 when the state is visited and then fades. Every TD error δ updates
    all the states, in proportion to their traces.
""")
traces.equation(
    "The forward view: the λ-return",
    r"G_t^\lambda = (1 - \lambda) \sum_{n = 1}^{T - t - 1} \lambda^{n-1} G_t^{(n)}"
    r" + \lambda^{T - t - 1} G_t",
    "The lambda return is one minus lambda, times the sum over n of lambda to the power n minus "
    "one, times the n-step return, plus the remaining weight times the full return.",
)
traces.equation(
    "The backward view, in which the bold 1 adds 1 to the trace of the current state",
    r"E_t = \gamma \lambda E_{t-1} + \mathbf{1}(S_t), "
    r"\qquad V \leftarrow V + \alpha\, \delta_t E_t",
    "The traces fade by gamma times lambda, and that of the current state grows by one. V moves by "
    "alpha times the TD error times the traces.",
)


@traces.demo(Slider("trace_decay", "Trace decay λ", [0, 0.4, 0.8, 0.9, 0.95, 1]))
def one_episode(trace_decay: float = 0.8) -> None:
    """This is what one episode of the 19-state walk teaches. Its only TD error comes at the last
    step, so the figure is a picture of the traces at that moment. At λ = 0 only the last state
    learns. At λ = 1 nothing fades, and each state learns in proportion to its visits. Watch the
    scale grow.
    """
    agent = sl.TD(trace_decay=trace_decay, step_size=0.05)
    learner = sl.train(agent, "random-walk-19", episodes=1, seed=0)
    print(f"The episode took {learner.steps} steps, and paid {learner.returns[0]}")
    print("States that moved by more than 0.001:", np.sum(np.abs(learner.values) > 0.001))
    learner.plot_values().show()


@traces.demo(runs=10)
def forward_view(checks: Checks, runs: int = 100) -> None:
    """The forward view, on the same walk. At each episode's end, its updates are made one after
    another, rather than summed. As with n, a middle value of λ beats both ends.
    """
    agents = {
        f"λ = {decay}": sl.TD(trace_decay=decay, view="forward", online=False, summed=False)
        for decay in (0, 0.4, 0.8, 0.9, 0.95, 1)
    }
    settings = {"step_size": [0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.6, 0.8, 1]}
    table = sl.compare(
        agents, "random-walk-19", episodes=10, seeds=runs, settings=settings, metric="value_error"
    )
    lowest = table.to_frame().groupby("agent", sort=False)["mean"].min()
    print("The lowest error of each", lowest.round(3).to_string())
    figure = table.plot(against="step_size", limits=(0.24, 0.56))
    figure.suptitle("The offline λ-return")
    figure.axes[0].set(xlabel="Step size α", ylabel="RMS error, over 10 episodes")
    figure.show()

    # Known results.
    known = [0.345, 0.275, 0.258, 0.285, 0.321, 0.490]
    _check_study(checks, "Offline λ-return", table, dict(zip(agents, known, strict=True)))


@traces.demo(runs=10)
def backward_view(checks: Checks, runs: int = 100) -> None:
    """The backward view. With a small α, both kinds of trace match the forward view. Accumulating
    traces blow up when α and λ are both large. *True online* TD(λ) corrects the trace, so that it
    equals redoing the forward view at every step. Its curves for λ = 0.9 and 0.95 stay in the
    figure up to α = 1.
    """
    settings = {"step_size": [0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.6, 0.8, 1]}
    walk = sl.problems.random_walk_19()
    tables = {}
    for trace in ("accumulating", "true_online"):
        decays = 0, 0.4, 0.8, 0.9, 0.95, 1
        agents = {f"λ = {decay}": sl.TD(trace_decay=decay, trace=trace) for decay in decays}
        tables[trace] = sl.compare(
            agents, walk, episodes=10, seeds=runs, settings=settings, metric="value_error"
        )
        print(f"The lowest error of {trace} is {tables[trace].to_frame()['mean'].min():.3f}")
        figure = tables[trace].plot(against="step_size", limits=(0.24, 0.56))
        figure.suptitle(f"TD(λ) with {trace.replace('_', ' ')} traces")
        figure.axes[0].set(xlabel="Step size α", ylabel="RMS error, over 10 episodes")
        figure.show()

    # Known results.
    for name, trace, known in [
        ("Accumulating TD(λ)", "accumulating", [0.344, 0.270, 0.263, 0.292, 0.334, 0.504]),
        ("True online TD(λ)", "true_online", [0.344, 0.275, 0.255, 0.279, 0.315, 0.485]),
    ]:
        _check_study(checks, name, tables[trace], dict(zip(agents, known, strict=True)))
