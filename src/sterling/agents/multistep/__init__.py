"""Multi-step methods: n-step returns, λ-returns and eligibility traces.

They serve state values and action values alike, so in the equations v(S) also stands for q(S, A).
Each is a part with the method `update(v, step, next_action, ratio)`.
"""
