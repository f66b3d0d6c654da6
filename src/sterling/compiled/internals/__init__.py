"""Every use of Numba's private interface, with what it buys.

No other package imports from `numba.core`. tests/compiled/test_internals.py has a test for each
trick, which fails when Numba changes what that trick relies on.
"""
