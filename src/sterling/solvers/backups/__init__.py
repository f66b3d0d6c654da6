"""Backups other than the ordinary one: robust, logit, or both at once.

A `NonlinearSystem` takes the place of a `BellmanSystem` in the discounted criterion and in backward
induction, which prove their bounds as they always do. A plain solve never imports this package.
"""

from sterling.solvers.backups.newton import check_method
from sterling.solvers.backups.system import NonlinearSystem, with_backup

__all__ = ["NonlinearSystem", "check_method", "with_backup"]
