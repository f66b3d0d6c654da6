"""The best policy among those whose measures keep within limits (Altman 1999).

That is a linear program over visits. Column generation solves it with the ordinary solvers, and
leaves HiGHS only the small problem of how to mix the policies that they find.
"""
