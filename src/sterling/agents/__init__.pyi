from .registry import AGENTS as AGENTS
