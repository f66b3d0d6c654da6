"""The optimality criteria. Each turns a method's values into a result with a proven error bound.

Their limits on rounds, and the ways in which they share out a tolerance, are ours. Those decide how
tight a bound is and how soon it is found. Whether it holds rests only on the arguments given here.
"""
