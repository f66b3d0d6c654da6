"""n-step returns, and averages of them (Silver, lecture 4; Sutton and Barto 2018, chapter 7)."""

from typing import NamedTuple

from sterling.compiled import part
from sterling.functions.values import Function
from sterling.loop.episode import Episode
from sterling.simulators.steps import Transition


@part
class NStep(NamedTuple):
    lengths: tuple[int, ...]
    """The n of each return that is averaged, in rising order."""
    episode: Episode

    def update(self, v: Function, step: Transition, next_action: int, ratio: float) -> None:
        """A visit is updated once its longest return is known, or its episode has ended."""
        self.episode.add(step, next_action, ratio)
        now = self.episode.length()
        due = now - self.lengths[-1]
        stop = now if step.last else due + 1
        for t in range(max(due, 0), stop):
            error = 0.0
            for n in self.lengths:
                error += self.error(v, t, min(t + n, now)) / len(self.lengths)
            visit = self.episode.visit(t)
            v.add(visit.state, visit.action, v.next_step_size(visit.state, visit.action) * error)

    def error(self, v: Function, t: int, end: int) -> float:
        """ρ_t ⋯ ρ_{t+n−1} [R_{t+1} + γ R_{t+2} + ... + γⁿ v(S_{t+n}) − v(S_t)], for n = end − t"""
        visit = self.episode.visit(end)
        G = v.value(visit.state, visit.action)
        ratio = 1.0
        for k in range(end - 1, t - 1, -1):
            visit = self.episode.visit(k)
            G = visit.reward + visit.discount * G
            ratio *= visit.ratio
        return ratio * (G - v.value(visit.state, visit.action))
