"""n-step returns, and averages of them (Silver, lecture 4; Sutton and Barto 2018, chapter 7)."""

from typing import NamedTuple

from sterling.compiled import part
from sterling.functions.values import Function
from sterling.loop.episode import Episode
from sterling.simulators.steps import Transition


@part
class NStep(NamedTuple):
    lengths: tuple[int, ...]
    episode: Episode

    def update(self, v: Function, step: Transition, next_action: int, ratio: float) -> None:
        """A visit is updated once its longest return is known, or its episode has ended."""
        self.episode.add(step, next_action, ratio)
        now, n = self.episode.length(), self.lengths[-1]
        for t in range(max(now - n, 0), now if step.last else now - n + 1):
            visit, error = self.episode.visit(t), 0.0
            for length in self.lengths:
                error += self.error(v, t, min(t + length, now)) / len(self.lengths)
            v.add(visit.state, visit.action, v.next_step_size(visit.state, visit.action) * error)

    def error(self, v: Function, t: int, end: int) -> float:
        """ρ_t ⋯ ρ_{t+n−1} [R_{t+1} + γ R_{t+2} + ... + γⁿ v(S_{t+n}) − v(S_t)]"""
        visit = self.episode.visit(end)
        target, ratio = v.value(visit.state, visit.action), 1.0
        for k in range(end - 1, t - 1, -1):
            visit = self.episode.visit(k)
            target, ratio = visit.reward + visit.discount * target, ratio * visit.ratio
        return ratio * (target - v.value(visit.state, visit.action))
