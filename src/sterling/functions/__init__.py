"""The functions that hold what an agent has learned."""

from sterling.functions.table import ActionTable, Table

__all__ = ["ActionTable", "Table"]
