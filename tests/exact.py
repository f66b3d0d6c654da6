"""Independent answers for small models, in exact rational arithmetic.

A model is {state: {action: [(probability, next state, reward, terminated), ...]}}. Every
deterministic policy is evaluated, so nothing here shares an idea with the solvers.
"""

import itertools
from fractions import Fraction

INF = float("inf")


def linear_solve(rows, right):
    table = [[*row, b] for row, b in zip(rows, right, strict=True)]
    for i in range(len(table)):
        pivot = next(k for k in range(i, len(table)) if table[k][i])
        table[i], table[pivot] = table[pivot], table[i]
        table[i] = [x / table[i][i] for x in table[i]]
        for k, row in enumerate(table):
            if k != i and row[i]:
                table[k] = [x - row[i] * y for x, y in zip(row, table[i], strict=True)]
    return [row[-1] for row in table]


class Exact:
    """States are 0, 1, ..., and one more stands for the end."""

    def __init__(self, spec):
        self.end = len(spec)
        self.options = [
            {action: self._row(outcomes) for action, outcomes in spec[state].items()}
            or {None: ({self.end: Fraction(1)}, Fraction(0))}
            for state in range(self.end)
        ] + [{None: ({self.end: Fraction(1)}, Fraction(0))}]

    def _row(self, outcomes):
        total, moves, reward = sum(Fraction(o[0]) for o in outcomes), {}, Fraction(0)
        for chance, to, paid, ends in outcomes:
            to = self.end if ends else to
            moves[to] = moves.get(to, 0) + Fraction(chance) / total
            reward += Fraction(chance) / total * Fraction(paid)
        return moves, reward

    def policies(self):
        return itertools.product(*self.options[:-1])

    def chain(self, policy):
        rows = [options[a] for options, a in zip(self.options, [*policy, None], strict=True)]
        return [moves for moves, _ in rows], [reward for _, reward in rows]

    @staticmethod
    def _solve(P, states, right, discount=1):
        rows = [[Fraction(s == t) - discount * P[s].get(t, 0) for t in states] for s in states]
        return dict(zip(states, linear_solve(rows, right), strict=True))

    def discounted(self, policy, discount):
        P, r = self.chain(policy)
        return list(self._solve(P, range(len(P)), r, Fraction(discount)).values())[:-1]

    @staticmethod
    def reach(P):
        reach = [{s, *row} for s, row in enumerate(P)]
        for _ in P:
            reach = [set().union(*(reach[t] for t in states)) for states in reach]
        return reach

    def long_run(self, P, r):
        """The gain of each state, and the recurrent classes."""
        reach, gain = self.reach(P), {}
        classes = {
            tuple(sorted(to)) for s, to in enumerate(reach) if all(s in reach[t] for t in to)
        }
        for states in classes:
            rows = [[Fraction(s == t) - P[s].get(t, 0) for s in states] for t in states[1:]]
            shares = linear_solve([[Fraction(1)] * len(states), *rows], [1] + [0] * len(rows))
            mean = sum(share * r[s] for share, s in zip(shares, states, strict=True))
            gain |= dict.fromkeys(states, mean)
        transient = [s for s in range(len(P)) if s not in gain]
        right = [sum(p * gain.get(t, 0) for t, p in P[s].items()) for s in transient]
        gain |= self._solve(P, transient, right)
        return [gain[s] for s in range(len(P))], classes

    def gain(self, policy):
        return self.long_run(*self.chain(policy))[0][:-1]

    def total(self, policy):
        """The values, and the largest mean of a cycle with any reward on it, relative to those."""
        P, r = self.chain(policy)
        (gain, classes), reach = self.long_run(P, r), self.reach(P)
        paying = [states for states in classes if any(r[s] for s in states)]
        worst = max((gain[c[0]] / max(abs(r[s]) for s in c) for c in paying), default=-INF)
        lost = {s for s in range(len(P)) if any(c[0] in reach[s] for c in paying)}
        live = [s for s in range(len(P)) if s not in lost and not any(s in c for c in classes)]
        values = self._solve(P, live, [r[s] for s in live])
        return [-INF if s in lost else values.get(s, 0) for s in range(self.end)], worst

    def over_horizon(self, steps, discount, policy=None):
        """The values at each step: the optimal ones, or those of `policy(state, step)`."""
        table = [[Fraction(0)] * (self.end + 1)]
        for step in reversed(range(steps)):
            q = [
                {
                    action: reward + Fraction(discount) * sum(p * table[0][t] for t, p in P.items())
                    for action, (P, reward) in options.items()
                }
                for options in self.options
            ]
            chosen = [policy and s < self.end and policy(s, step) for s in range(self.end + 1)]
            table.insert(
                0,
                [
                    row[a] if policy and a in row and s < self.end else max(row.values())
                    for s, (row, a) in enumerate(zip(q, chosen, strict=True))
                ],
            )
        return [row[:-1] for row in table]
