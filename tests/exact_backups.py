"""Robust and logit answers for small models, in 60 digits.

A model is as in `exact`. Nature tries every corner of each ambiguity set, and the policies of both
sides are evaluated by elimination.
"""

import itertools
from decimal import Decimal, localcontext

from exact import linear_solve

DIGITS = 60


def corners(chances, distance):
    """Each order of the outcomes gives one: take from them in turn, and give to the last."""
    found = set()
    for *givers, taker in itertools.permutations(range(len(chances))):
        moved, left = list(chances), distance / 2
        for giver in givers:
            amount = min(left, moved[giver])
            moved[giver] -= amount
            moved[taker] += amount
            left -= amount
        found.add(tuple(moved))
    return found


class Game:
    """`distance(state, action)` is nature's room. A state that only loops, for nothing, is over."""

    def __init__(self, spec, discount, distance, temperature):
        self.discount, self.temperature = Decimal(discount), Decimal(temperature)
        self.size = len(spec)
        self.options = [{} for _ in spec]
        with localcontext(prec=DIGITS):
            for state, actions in spec.items():
                if all(o[1:3] == (state, 0) for row in actions.values() for o in row):
                    continue
                for action, row in actions.items():
                    total = sum(Decimal(o[0]) for o in row)
                    chances = [Decimal(o[0]) / total for o in row]
                    moves = [(self.size if ends else to, Decimal(r)) for _, to, r, ends in row]
                    room = Decimal(distance(state, action))
                    self.options[state][action] = moves, corners(chances, room)

    def _worst(self, state, action, values):
        """The worst q of an action, and the probabilities that give it."""
        moves, choices = self.options[state][action]
        worths = [reward + self.discount * values[to] for to, reward in moves]
        return min((sum(p * z for p, z in zip(c, worths, strict=True)), c) for c in choices)

    def _greedy(self, values):
        policy = []
        for state, actions in enumerate(self.options):
            q = {action: self._worst(state, action, values)[0] for action in actions}
            if self.temperature and q:
                best = max(q.values())
                policy.append({a: ((x - best) / self.temperature).exp() for a, x in q.items()})
            else:
                policy.append({max(q, key=q.get): 1} if q else {})
        return policy

    def _shares(self, state, weights):
        """The actions' probabilities, and what their entropy pays."""
        weights = {a: Decimal(weights.get(a, 0)) for a in self.options[state]}
        shares = {a: w / sum(weights.values()) for a, w in weights.items() if w > 1e-70}
        return shares, -self.temperature * sum(p * p.ln() for p in shares.values())

    def _backup(self, policy, values):
        improved = []
        for state, weights in enumerate(policy):
            shares, entropy = self._shares(state, weights)
            mean = sum(p * self._worst(state, a, values)[0] for a, p in shares.items())
            improved.append(entropy + mean)
        return [*improved, 0]

    def _response(self, policy, values):
        """The values if nature keeps for ever what is worst for one step."""
        rows = [[Decimal(s == t) for t in range(self.size + 1)] for s in range(self.size + 1)]
        right = [Decimal(0)] * (self.size + 1)
        for state, weights in enumerate(policy):
            shares, right[state] = self._shares(state, weights)
            for action, share in shares.items():
                chances = self._worst(state, action, values)[1]
                for p, (to, reward) in zip(chances, self.options[state][action][0], strict=True):
                    rows[state][to] -= self.discount * share * p
                    right[state] += share * p * reward
        return linear_solve(rows, right)

    def _fixed_point(self, step):
        values = [Decimal(0)] * (self.size + 1)
        for _ in range(200):
            before, values = values, step(values)
            change = max(abs(new - old) for new, old in zip(values, before, strict=True))
            if change <= max(map(abs, values)) * Decimal("1e-30"):
                return values
        raise AssertionError("The oracle did not converge.")

    def value_of(self, policy):
        """The worst case of a policy, which has a dict of weights for each state."""
        with localcontext(prec=DIGITS):
            return self._fixed_point(lambda values: self._response(policy, values))

    def optimum(self):
        with localcontext(prec=DIGITS):
            return self._fixed_point(lambda values: self.value_of(self._greedy(values)))

    def over(self, horizon, policies=None):
        """The values before the first step: the best, or those of a policy for each step."""
        values = [Decimal(0)] * (self.size + 1)
        with localcontext(prec=DIGITS):
            for step in reversed(range(horizon)):
                values = self._backup(policies[step] if policies else self._greedy(values), values)
        return values
