"""A component of several states, copied out as a small problem of its own."""

from typing import NamedTuple

import numpy as np

from sterling.arrays import INDEX, Flags, Floats, Integers, offsets_of, unsigned
from sterling.compiled import kernel, part
from sterling.compiled.arithmetic import EPSILON, exact_sum
from sterling.solvers.problem import NO_PAIR, BellmanSystem, Equations
from sterling.solvers.topological.collapsed import (
    NO_STATE,
    SMALLEST,
    UNDERFLOW,
    CollapsedEquations,
    Enclosure,
    Groups,
)

TOO_LARGE = -1

SOLVED = NO_STATE


@part
class Block(NamedTuple):
    """v(s) = max over the pairs p of s of reward[p] + Σ probability · v(successor)

    The successors are the block's other states. Loops are divided out, and what lies beyond the
    block is part of the rewards. One set of arrays serves every block in turn, so each function
    takes the number of states beside it.
    """

    place: Integers
    """For each state of the whole problem: 0, then its number here plus 1, and then `SOLVED`."""
    state: Integers
    """The state of the whole problem that each state here stands for."""
    pairs: Integers
    origin: Integers
    """The pair of the whole problem that each pair stands for, or `NO_PAIR` for staying."""
    reward: Floats
    reward_error: Floats
    leaving: Floats
    """The probability with which each pair leaves the block."""
    outcomes: Integers
    successor: Integers
    probability: Floats
    values: Floats
    errors: Floats
    policy: Integers

    @classmethod
    def empty(cls, whole_size: int, size: int, pairs: int, outcomes: int) -> "Block":
        """Room for a block of up to so many states, pairs and outcomes."""
        return cls(
            place=np.zeros(whole_size + 1, INDEX),
            state=np.empty(size, INDEX),
            pairs=np.empty(size + 1, INDEX),
            origin=np.empty(pairs, INDEX),
            reward=np.empty(pairs),
            reward_error=np.empty(pairs),
            leaving=np.empty(pairs),
            outcomes=np.empty(pairs + 1, INDEX),
            successor=np.empty(outcomes, INDEX),
            probability=np.empty(outcomes),
            values=np.empty(size),
            errors=np.empty(size),
            policy=np.empty(size, INDEX),
        )

    def q(self, pair: int, reward: Floats, values: Floats) -> float:
        total = reward[pair]
        for k in range(self.outcomes[pair], self.outcomes[pair + 1]):
            total += self.probability[k] * values[self.successor[k]]
        return total

    def as_problem(self, size: int, like: BellmanSystem) -> BellmanSystem:
        """The block as a problem in which leaving it ends the episode. It is for Python only."""
        count = self.pairs[size]
        outcomes = self.outcomes[: count + 1]
        leaving = self.leaving[:count]
        leaves = leaving > 0
        row_ends = outcomes[1:][leaves].astype(np.int64)
        return BellmanSystem.of_arrays(
            self.pairs[: size + 1].copy(),
            outcomes + offsets_of(leaves),
            np.insert(self.successor[: outcomes[-1]], row_ends, size),
            np.insert(self.probability[: outcomes[-1]], row_ends, leaving[leaves]),
            self.reward[:count].copy(),
            like,
        )


@part
class Outline(NamedTuple):
    """What is noticed about a block while it is copied."""

    size: int
    """Its number of states, or `TOO_LARGE`."""
    outcomes: int
    """How many were read."""
    longest: int
    """The most outcomes of any pair."""
    pays_only_on_leaving: bool
    largest_beyond: float
    """The largest size of a value that it leads to."""
    error_beyond: float
    relative_error_beyond: float
    least_moving: float
    """The least probability with which a pair leaves its state, if any pair has a loop, or 1."""

    def solved(self) -> "Outline":
        """The outline of what is left once the block is solved."""
        return Outline(0, self.outcomes, 0, False, 0.0, 0.0, 0.0, 1.0)


@kernel
def count_outcomes(equations: Equations, allowed: Flags, states: Integers) -> int:
    total = 0
    for state in states:
        for pair in range(equations.pairs[state], equations.pairs[state + 1]):
            total += equations.rows.length(pair) if allowed[pair] else 0
    return total


@kernel
def copy_block(
    system: CollapsedEquations, found: Enclosure, component: int, block: Block, most_outcomes: int
) -> Outline:
    """Copy the states of a component that are not solved yet, with their warm start."""
    equations, groups = system.equations, system.groups
    place = block.place
    states = system.order[system.offsets[component] : system.offsets[component + 1]]
    size = 0
    for state in states:
        if groups.is_head(state) and place[state] != SOLVED:
            block.state[unsigned(size)] = state
            size += 1
            member = state
            while member != NO_STATE:
                place[member] = size
                member = groups.next_member(member)

    count = 0
    stop = 0
    spent = 0
    longest = 0
    pays_only_on_leaving = True
    largest_beyond = error_beyond = relative_error_beyond = 0.0
    least_moving = 1.0
    block.pairs[0] = block.outcomes[0] = 0
    for number in range(unsigned(size)):
        member = block.state[number]
        own_place = place[member]
        block.values[number] = found.values[member] if found.is_warm else 0.0
        block.policy[number] = count
        staying = groups.value_of_staying(member)
        if staying > -np.inf:
            block.origin[count] = NO_PAIR
            block.reward[count] = staying
            block.reward_error[count] = 0.0
            block.leaving[count] = 1.0
            count += 1
            block.outcomes[count] = stop

        while member != NO_STATE:
            for pair in range(equations.pairs[member], equations.pairs[member + 1]):
                if not system.allowed[pair]:
                    continue
                row = equations.rows.of(pair)
                spent += row.length
                if spent > most_outcomes:
                    return Outline(TOO_LARGE, spent, longest, False, 0.0, 0.0, 0.0, 1.0)
                first = stop
                reward = equations.reward_of(pair)
                error = (row.length + 4) * EPSILON * abs(reward) + system.reward_error
                leaving = leaving_lost = reward_lost = inside = 0.0
                has_loop = False
                for i in range(row.length):
                    successor = row.successor(i)
                    probability = row.probability(i)
                    if place[successor] == own_place:
                        has_loop = True
                    elif 0 < place[successor] <= size:
                        block.successor[unsigned(stop)] = place[successor] - 1
                        block.probability[unsigned(stop)] = probability
                        inside += probability
                        stop += 1
                    else:
                        value = found.values[successor]
                        its_error = found.errors[successor]
                        leaving, lost = exact_sum(leaving, probability)
                        leaving_lost += lost
                        reward, lost = exact_sum(reward, probability * value)
                        reward_lost += lost
                        error += probability * (its_error + 4 * EPSILON * abs(value)) + UNDERFLOW
                        largest_beyond = max(largest_beyond, abs(value))
                        error_beyond = max(error_beyond, its_error)
                        relative_error = its_error / max(abs(value), SMALLEST)
                        relative_error_beyond = max(relative_error_beyond, relative_error)
                leaving += leaving_lost
                reward += reward_lost
                if has_loop:
                    moving = inside + leaving
                    if moving == 0:
                        continue
                    least_moving = min(least_moving, moving)
                    reward /= moving
                    error /= moving
                    leaving /= moving
                    for k in range(first, stop):
                        block.probability[k] /= moving
                if leaving == 0 and (reward != 0 or error != 0):
                    pays_only_on_leaving = False
                if found.is_warm and pair == found.policy[member]:
                    block.policy[number] = count
                longest = max(longest, stop - first)
                block.origin[unsigned(count)] = pair
                block.reward[unsigned(count)] = reward
                block.reward_error[unsigned(count)] = error
                block.leaving[unsigned(count)] = leaving
                count += 1
                block.outcomes[unsigned(count)] = stop
            member = groups.next_member(member)
        block.pairs[number + 1] = count
    return Outline(
        size,
        spent,
        longest,
        pays_only_on_leaving,
        largest_beyond,
        error_beyond,
        relative_error_beyond,
        least_moving,
    )


@kernel
def store_block(pairs: Integers, groups: Groups, found: Enclosure, block: Block, size: int) -> None:
    """Copy back the states that have a pair in the block's policy. They count as solved."""
    for number in range(unsigned(size)):
        if block.policy[number] == NO_PAIR:
            continue
        pair = block.origin[block.policy[number]]
        member = block.state[number]
        while member != NO_STATE:
            found.values[member] = block.values[number]
            found.errors[member] = block.errors[number]
            is_own = not groups.is_member(member) or pairs[member] <= pair < pairs[member + 1]
            found.policy[member] = pair if is_own else NO_PAIR
            block.place[member] = SOLVED
            member = groups.next_member(member)
