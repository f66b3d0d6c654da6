"""The forward view of TD(λ): learning from the λ-return (Silver, lecture 4).

G_t = R_{t+1} + γ [(1 − λ) v(S_{t+1}) + λ G_{t+1}]
"""

from typing import NamedTuple

from sterling.compiled import part
from sterling.functions.values import Function, Trace
from sterling.loop.episode import Episode
from sterling.simulators.steps import Transition


@part
class OfflineForwardView(NamedTuple):
    """The offline λ-return algorithm (Sutton and Barto 2018, section 12.1)."""

    trace_decay: float
    episode: Episode
    in_turn: bool
    """Whether each return is worked out after the updates before it, as Sutton and Barto do."""

    def update(self, v: Function, step: Transition, next_action: int, ratio: float) -> None:
        """When the episode ends, w ← w + α [G_t − v(S_t)] x_t for each t."""
        self.episode.add(step, next_action, ratio)
        if not step.last:
            return
        for t in range(self.episode.length()):
            if t == 0 or self.in_turn:
                self.note_errors(v, t)
            visit = self.episode.visit(t)
            error, _ = self.episode.notes(t)
            v.add(visit.state, visit.action, v.next_step_size(visit.state, visit.action) * error)

    def note_errors(self, v: Function, first: int) -> None:
        """G_t − v(S_t) = ρ_t [δ_t + γλ (G_{t+1} − v(S_{t+1}))], for each t from `first` on"""
        last = self.episode.visit(self.episode.length())
        next_value = v.value(last.state, last.action)
        error = 0.0
        for t in range(self.episode.length() - 1, first - 1, -1):
            visit = self.episode.visit(t)
            value = v.value(visit.state, visit.action)
            target = visit.reward + visit.discount * (next_value + self.trace_decay * error)
            error = visit.ratio * (target - value)
            self.episode.note(t, error, 0.0)
            next_value = value


@part
class OnlineForwardView(NamedTuple):
    """The online λ-return algorithm (Sutton and Barto 2018, section 12.4).

    After each step, the episode's updates are undone, and made again with longer returns. The two
    notes of each visit are its λ-return so far and its step size.
    """

    trace_decay: float
    episode: Episode
    made: Trace
    """The sum of the updates that have been made in this episode."""

    def update(self, v: Function, step: Transition, next_action: int, ratio: float) -> None:
        self.episode.add(step, next_action, ratio)
        self.extend_returns(v, step, next_action)
        if not step.first:
            v.add_trace(self.made, -1.0)
        self.made.clear()
        for t in range(self.episode.length()):
            visit = self.episode.visit(t)
            G, alpha = self.episode.notes(t)
            change = alpha * (G - v.value(visit.state, visit.action))
            v.add(visit.state, visit.action, change)
            self.made.add(visit.state, visit.action, change)

    def extend_returns(self, v: Function, step: Transition, next_action: int) -> None:
        """G_t ← G_t + (γλ)^(now − t) [R + γ v(S′) − v(S)], for each t so far"""
        now = self.episode.length() - 1
        # v(S) is the value on which the returns so far have bootstrapped.
        value = v.value(step.state, step.action) if step.first else self.episode.notes(now)[0]
        next_value = v.value(step.next_state, next_action)
        self.episode.note(now, value, v.next_step_size(step.state, step.action))
        self.episode.note(now + 1, next_value, 0.0)

        growth = step.reward + step.discount * next_value - value
        for t in range(now, -1, -1):
            G, alpha = self.episode.notes(t)
            self.episode.note(t, G + growth, alpha)
            growth *= self.episode.visit(max(t - 1, 0)).discount * self.trace_decay
