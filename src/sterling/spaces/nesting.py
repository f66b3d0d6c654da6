"""How the values of a space nest in dicts and tuples, whether or not it is finite."""

from sterling.errors import SterlingError
from sterling.spaces.parts import Parts
from sterling.spaces.structured import GymnasiumSpace, Layout, Product, Space, Vector


def _nesting_of(space: Space) -> Layout:
    if isinstance(space, Product | Parts):
        return space.layout
    return _nesting_in(space.space) if isinstance(space, Vector) else {}


def _nesting_in(space: GymnasiumSpace) -> Layout:
    from gymnasium import spaces

    if isinstance(space, spaces.Dict):
        return {"dict": [[key, _nesting_in(inner)] for key, inner in space.spaces.items()]}
    if isinstance(space, spaces.Tuple):
        return {"tuple": list(map(_nesting_in, space.spaces))}
    return {"array": list(space.shape or ())}


def _keys(layout: Layout) -> list[str]:
    """Every key of a Dict in the order of flattening, with the keys that lead to it."""
    keys = [key for inner in layout.get("tuple", ()) for key in _keys(inner)]
    for key, inner in layout.get("dict", ()):
        keys += [f"{key}.{deeper}" for deeper in _keys(inner)] or [str(key)]
    return keys


def check_same_keys(name: str, of_policy: Space, of_problem: Space) -> None:
    """Refuse a Dict whose entries would be mistaken for others. It may have further ones."""
    own, given = _keys(_nesting_of(of_policy)), _keys(_nesting_of(of_problem))
    if own and given and own != given and not set(own) < set(given):
        raise SterlingError(
            f"The policy's {name} have the entries {own}, and the problem's have {given}. Give "
            "the Dict the same keys in the same order. One that is made from a dict sorts them, "
            "and one that is made from a list of pairs does not."
        )
