"""Lecture 4: Monte Carlo and temporal-difference prediction."""

import numpy as np
import pandas as pd

import sterling as sl
from sterling.course import drawing as draw
from sterling.course.example import example
from sterling.course.show import Show


@example(
    "Blackjack by Monte Carlo",
    r"V(S_t) \leftarrow V(S_t) + \frac{1}{N(S_t)}\, [G_t - V(S_t)]",
    source="Sutton and Barto, example 5.1",
)
def blackjack_prediction(show: Show, episodes: int = 500_000) -> None:
    """The player sticks only on 20 or 21. Monte Carlo needs no model of the cards: it plays, and
    averages the returns that followed each state. Hands with a usable ace are rare, so their
    values stay noisy for longest.
    """
    game = sl.problems.blackjack()
    agent = sl.MonteCarlo(policy=lambda hand: "stick" if hand.total >= 20 else "hit")
    learners = [sl.train(agent, game, episodes=n, seed=0) for n in (10_000, 50_000, episodes)]

    last = learners[-1]
    show.near("The game's value", last.returns.mean(), -0.350111, 4 / episodes**0.5)
    show.near("20 against a ten", last.value((20, 10, False)), 0.434958, 14 / episodes**0.5)
    for ace, title in [(False, "No usable ace"), (True, "A usable ace")]:
        hands, frames = [h for h in game.states if h.usable_ace == ace and h.total < 22], []
        for learner in learners:
            values = {(hand.dealer, hand.total): learner.value(hand) for hand in hands}
            names = f"{title}, {learner.episodes:,} episodes", "Dealer's card", "Player's sum"
            frames.append((learner.episodes, draw.heat(names, "Value", values, (-1, 1))))
        show.slider("Episodes", frames)


@example(
    "Driving home",
    r"\mathrm{MC:}\quad V(S_t) \leftarrow V(S_t) + \alpha\, [G_t - V(S_t)]",
    r"\mathrm{TD:}\quad V(S_t) \leftarrow V(S_t) + \alpha\, [R_{t+1} + \gamma V(S_{t+1}) - V(S_t)]",
    source="Sutton and Barto, example 6.1",
)
def driving_home(show: Show) -> None:
    """At each stage of a drive you guess the minutes still to go. Monte Carlo waits until you are
    home, and moves every guess to what happened. TD moves each guess toward the next one, and so
    can learn on the way.
    """
    guesses, legs, learned = [30, 35, 15, 10, 3, 0], [5, 15, 10, 10, 3], {}
    for name, kind in [("Monte Carlo", sl.MonteCarlo), ("TD(0)", sl.TD)]:
        driver = sl.Learner(kind(step_size=1, initial_value=guesses), 6, 1, discount=1)
        for place, minutes in enumerate(legs):
            driver.act(place)
            driver.observe(minutes, place + 1, terminated=place == 4)
        learned[name] = driver.values

    show.near("Minutes to go, by Monte Carlo", learned["Monte Carlo"][:5], [43, 38, 23, 13, 3])
    show.near("By TD(0)", learned["TD(0)"][:5], [40, 30, 20, 13, 3])
    elapsed = np.cumsum([0, *legs])
    totals = {name: elapsed + values for name, values in learned.items()}
    places = ["office", "car", "exit", "truck", "street", "home"]
    names = "One drive, with α = 1", "Place", "Predicted minutes in all"
    show.figure(draw.lines(names, places, totals, {"first guess": elapsed + guesses}))


@example(
    "A random walk",
    r"\delta_t = R_{t+1} + \gamma V(S_{t+1}) - V(S_t)",
    source="Sutton and Barto, example 6.2",
    runs=30,
)
def random_walk(show: Show, runs: int = 100) -> None:
    """A walk over five states pays 1 if it falls off the right end. TD's target holds one step of
    chance, and Monte Carlo's a whole episode of it. TD therefore learns faster here, although its
    target is biased by the values that it starts with.
    """
    agents: dict[str, sl.Agent] = {}
    for rate in (0.05, 0.1, 0.15):
        agents[f"TD, α = {rate}"] = sl.TD(step_size=rate, initial_value=0.5)
    for rate in (0.01, 0.02, 0.04):
        agents[f"MC, α = {rate}"] = sl.MonteCarlo(
            step_size=rate, initial_value=0.5, first_visit=False
        )
    table = sl.compare(
        agents, "random-walk", episodes=100, seeds=runs, metric="value_error", points=50
    )

    show.figure(
        draw.curves(("TD and Monte Carlo", "Episodes", "RMS error"), table.curves, "episodes")
    )
    final, margin = table.to_frame()["final"].to_numpy(), 0.003 + 0.18 / runs**0.5
    show.near("TD's errors after 100 episodes", final[:3], [0.036, 0.055, 0.071], margin)
    show.near("Monte Carlo's", final[3:], [0.097, 0.082, 0.106], margin)
    lead = table.difference("MC, α = 0.02", "TD, α = 0.05", final=True)
    show.between("The best TD's lead over the best Monte Carlo, at least", lead.low, 0, np.inf)


@example(
    "A and B",
    r"\hat P(s' \mid s) = \frac{N(s, s')}{N(s)}, \qquad V_{TD} = \hat R + \gamma \hat P\, V_{TD}",
    source="Sutton and Barto, example 6.4",
)
def batch_learning(show: Show) -> None:
    """Eight episodes are replayed until the values rest. A was seen once, led to B, and returned 0.
    Monte Carlo fits the returns, so A is worth 0. TD fits the likeliest Markov model, in which A
    always leads to B, so A is worth what B is.
    """
    episodes = [["A", 0, "B", 0], ["B", 0], *[["B", 1]] * 6]
    monte_carlo = sl.train_batch(sl.MonteCarlo(), episodes, discount=1).values
    td = sl.train_batch(sl.TD(), episodes, discount=1).values

    show.near("A and B by Monte Carlo", monte_carlo, [0, 0.75])
    show.near("By TD(0)", td, [0.75, 0.75])
    groups = {"Monte Carlo": monte_carlo, "TD(0)": td}
    show.figure(draw.bars(("The same data, two answers", "State", "Value"), ["A", "B"], groups))


def _show_study(show: Show, title: str, frame: pd.DataFrame, by: str, known: list[float]) -> None:
    """The margin is the known figures' own, and four standard errors."""
    best = frame.loc[frame.groupby(by, sort=False)["mean"].idxmin()]
    margin = 0.01 + (best["high"] - best["low"]).to_numpy()
    show.near(f"{title}: each curve's lowest error", best["mean"], known, margin)
    first, *middle, last = best["mean"]
    show.between("The middle's lead over both ends", min(first, last) - min(middle), 0.04, np.inf)
    names = title, "Step size α", "RMS error over 10 episodes"
    show.figure(draw.curves(names, frame, "step_size", by, ylim=(0.23, 0.56)))


@example(
    "Looking n steps ahead",
    r"G_t^{(n)} = R_{t+1} + \ldots + \gamma^{n-1} R_{t+n} + \gamma^n V(S_{t+n})",
    source="Sutton and Barto, example 7.1",
    runs=30,
)
def n_steps(show: Show, runs: int = 100) -> None:
    """The n-step return lies between TD(0), at n = 1, and Monte Carlo. On a walk of 19 states, the
    middle beats both ends. A longer return is noisier, so it wants a smaller step size.
    """
    rates = [0.02, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1]
    settings = {"n": [1, 2, 4, 8, 16, 32, 64], "step_size": rates}
    table = sl.compare(
        sl.TD(), "random-walk-19", episodes=10, seeds=runs, settings=settings, metric="value_error"
    )

    known = [0.345, 0.277, 0.264, 0.273, 0.317, 0.365, 0.413]
    _show_study(show, "n-step TD", table.to_frame(), "n", known)


@example(
    "TD(λ), forward and backward",
    r"G_t^\lambda = (1 - \lambda) \sum_{n \geq 1} \lambda^{n-1} G_t^{(n)}",
    r"E_t = \gamma \lambda E_{t-1} + \mathbf{1}(S_t), "
    r"\qquad V \leftarrow V + \alpha\, \delta_t E_t",
    source="Sutton and Barto, figures 12.3, 12.6 and 12.8",
    runs=10,
)
def traces(show: Show, runs: int = 100) -> None:
    """The λ-return averages all the n-step returns, but must wait for the episode's end. An
    eligibility trace gets nearly the same effect at once, by passing each TD error back to the
    states just visited. Accumulating traces blow up when α and λ are both large. True online TD(λ)
    does not: it equals redoing the forward view at every step, on the episode so far.
    """
    agents = {
        "Offline λ-return": sl.TD(trace_decay=0.5, view="forward", online=False, summed=False),
        "Accumulating TD(λ)": sl.TD(trace_decay=0.5),
        "True online TD(λ)": sl.TD(trace_decay=0.5, trace="true_online"),
    }
    rates = [0.02, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1]
    settings = {"trace_decay": [0, 0.4, 0.8, 0.9, 0.95, 1], "step_size": rates}
    table = sl.compare(
        agents, "random-walk-19", episodes=10, seeds=runs, settings=settings, metric="value_error"
    )

    for (name, frame), known in zip(
        table.to_frame().groupby("agent", sort=False),
        [
            [0.345, 0.275, 0.258, 0.285, 0.321, 0.490],
            [0.344, 0.270, 0.263, 0.292, 0.334, 0.504],
            [0.344, 0.275, 0.255, 0.279, 0.315, 0.485],
        ],
        strict=True,
    ):
        _show_study(show, name, frame, "trace_decay", known)
