"""The agents, one file for each algorithm, in a package for each family.

`AGENTS` is imported when it is first asked for, so that using one agent does not load them all.
"""

from typing import TYPE_CHECKING

import lazy_loader

if TYPE_CHECKING:
    from sterling.agents.registry import AGENTS as AGENTS

__getattr__, __dir__, __all__ = lazy_loader.attach(__name__, submod_attrs={"registry": ["AGENTS"]})
