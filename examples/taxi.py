"""Solve Taxi exactly, learn it from experience, and measure the gap between the two."""

import sterling as sl

taxi = sl.MDP.from_gymnasium("Taxi-v4", discount=0.99)

best = sl.solve(taxi)
print(best, end="\n\n")

learner = sl.train(sl.QLearning(), taxi, steps=1_000_000, seed=0)
print(learner, end="\n\n")

print(sl.evaluate(learner.policy, taxi, baseline=best.policy))
