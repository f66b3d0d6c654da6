"""The forward view: G_t = R_{t+1} + γ [(1 − λ) v(S_{t+1}) + λ G_{t+1}] (Silver, lecture 4)."""

from typing import NamedTuple

from sterling.compiled import part
from sterling.functions.values import Function, Trace
from sterling.loop.episode import Episode
from sterling.simulators.steps import Transition


@part
class OfflineForwardView(NamedTuple):
    trace_decay: float
    episode: Episode
    in_turn: bool
    """Whether each return is worked out after the updates before it, as Sutton and Barto do."""

    def update(self, v: Function, step: Transition, next_action: int, ratio: float) -> None:
        """When the episode ends, w ← w + α [G_t − v(S_t)] x_t for each t."""
        self.episode.add(step, next_action, ratio)
        for t in range(self.episode.length() if step.last else 0):
            if t == 0 or self.in_turn:
                self.note_errors(v, t)
            visit, error = self.episode.visit(t), self.episode.notes(t)[0]
            v.add(visit.state, visit.action, v.next_step_size(visit.state, visit.action) * error)

    def note_errors(self, v: Function, first: int) -> None:
        """G_t − v(S_t) = ρ_t [δ_t + γλ (G_{t+1} − v(S_{t+1}))]"""
        visit = self.episode.visit(self.episode.length())
        ahead, error = v.value(visit.state, visit.action), 0.0
        for t in range(self.episode.length() - 1, first - 1, -1):
            visit = self.episode.visit(t)
            value = v.value(visit.state, visit.action)
            target = visit.reward + visit.discount * (ahead + self.trace_decay * error)
            ahead, error = value, visit.ratio * (target - value)
            self.episode.note(t, error, 0.0)


@part
class OnlineForwardView(NamedTuple):
    """After each step, the episode's updates are undone, and made again with longer returns."""

    trace_decay: float
    episode: Episode
    made: Trace

    def update(self, v: Function, step: Transition, next_action: int, ratio: float) -> None:
        self.episode.add(step, next_action, ratio)
        now, value = self.episode.length() - 1, v.value(step.state, step.action)
        seen = value if step.first else self.episode.notes(now)[0]
        ahead = v.value(step.next_state, next_action)
        self.episode.note(now, seen, v.next_step_size(step.state, step.action))
        self.episode.note(now + 1, ahead, 0.0)

        # One more step adds (γλ)^(now − t) [R + γ v(S′) − v(S)] to each G_t so far.
        growth = step.reward + step.discount * ahead - seen
        for t in range(now, -1, -1):
            target, alpha = self.episode.notes(t)
            self.episode.note(t, target + growth, alpha)
            growth *= self.episode.visit(max(t - 1, 0)).discount * self.trace_decay

        v.add_trace(self.made, 0.0 if step.first else -1.0)
        self.made.clear()
        for t in range(now + 1):
            visit, (target, alpha) = self.episode.visit(t), self.episode.notes(t)
            change = alpha * (target - v.value(visit.state, visit.action))
            v.add(visit.state, visit.action, change)
            self.made.add(visit.state, visit.action, change)
