"""The total reward, one strongly connected component at a time, with a bound for each state.

Components are taken in reverse topological order (Dai et al. 2011), so all that lies beyond one is
known when its turn comes. Each state gets a value v, a pair and an error e. The optimum is at most
v + e, and the value of the policy is at least v − e.

The errors cover the rounding of the solver and of the model. Each probability may be off by two
epsilons of its size, and a row is read as summing to 1 exactly. The limits on work are ours. They
decide how soon a bound is found and how tight it is, and never whether it holds.
"""
