"""A rule for `sterling tune examples/reorder.py inventory`."""


def rule(stock, point, level):
    """Order up to a level whenever the stock has fallen to a point."""
    return level - stock if stock <= point else 0
