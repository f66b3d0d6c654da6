"""The agents, one file for each algorithm, in a package for each family.

`AGENTS` is imported when it is first asked for, so that using one agent does not load them all.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
