"""Errors in users' compiled code: their line, and then one sentence on how to fix it."""

import difflib
import dis
import inspect
import linecache
import random
import re
from collections.abc import Callable
from types import FunctionType, MethodType, ModuleType

import numpy as np

from sterling.compiled.fields import Uncompilable, parts_of
from sterling.compiled.internals.users_parts import Failure, failure_behind
from sterling.compiled.parts import classes_named, is_ours
from sterling.errors import SterlingError

_LONGEST_QUOTE = 200


def field_error(obstacle: Uncompilable) -> SterlingError:
    return SterlingError(
        f"{type(obstacle.owner).__qualname__} is a @part, but its field {obstacle.field} holds a "
        f"{type(obstacle.value).__qualname__}, which cannot be compiled. Use a number, an array or "
        "a @part there, or remove @part to run it as plain Python."
    )


def compile_error(error: Exception, args: tuple[object, ...]) -> SterlingError:
    """Why a kernel does not compile for these arguments, which hold a user's part."""
    failure = failure_behind(error)
    if failure is None:
        return _misfit(str(error), args)
    return error_at(failure.function, _line_of(failure), _fix(failure))


def check_randomness(function: FunctionType) -> None:
    """Refuse a function that draws from `np.random` or `random`, which no seed of ours reaches."""
    loaded = None
    for step in dis.get_instructions(function):
        if step.opname == "LOAD_GLOBAL":
            loaded = function.__globals__.get(step.argval)
        elif step.opname in ("LOAD_ATTR", "LOAD_METHOD") and isinstance(loaded, ModuleType):
            loaded = loaded.__dict__.get(step.argval)
        else:
            loaded = None
        if loaded is np.random or loaded is random:
            line = step.positions.lineno if step.positions else None
            fix = (
                "This ignores seed=, so draw from the rng that is given, as in rng.random(). A "
                "model's outcomes function has none, and yields every outcome instead."
            )
            raise error_at(function, line or function.__code__.co_firstlineno, fix)


def error_at(function: FunctionType | MethodType, line: int, fix: str) -> SterlingError:
    """An error that quotes a line of a user's function."""
    file = function.__code__.co_filename
    source = linecache.getline(file, line).strip()
    quoted = f"\n    {source}" if source else ""
    return SterlingError(f"{file}, line {line}, in {function.__name__}:{quoted}\n{fix}")


def _misfit(message: str, args: tuple[object, ...]) -> SterlingError:
    """The user's code compiled, and the package's call of it did not."""
    classes = [type(item) for item in parts_of(args, tuple) if type(item) is not tuple]
    names = dict.fromkeys(cls.__name__ for cls in classes if not is_ours(cls))
    if re.search(r"failed to unpack|wrong tuple length", message):
        for cls in classes:
            if not is_ours(cls) and (sample := cls.__dict__.get("sample")):
                fix = "sample must return two values: the reward, and whether the episode ended."
                return error_at(sample, sample.__code__.co_firstlineno, fix)
    innermost = message.split("Failed in nopython mode")[-1].partition("\n")[2] or message
    return SterlingError(
        f"A method of {' or '.join(names)} is missing, or does not take or return what "
        f"docs/extending.md says that it must. The compiler says: {_gist(innermost)}"
    )


def _line_of(failure: Failure) -> int:
    """Some errors have no place of their own, but name one, or name what is used there."""
    if failure.line is not None:
        return failure.line
    code = failure.function.__code__
    if named := re.search(r'", line (\d+):|Raised from .* \((\d+)\)', failure.message):
        return int(named[1] or named[2])
    used = re.search(r"name '(\w+)' is not defined|lowering .*\.(\w+) = ", failure.message)
    wanted = {("LOAD_GLOBAL", used[1]), ("STORE_ATTR", used[2])} if used else set()
    for step in dis.get_instructions(code):
        if isinstance(step.argval, str) and (step.opname, step.argval) in wanted and step.positions:
            return step.positions.lineno or code.co_firstlineno
    return code.co_firstlineno


def _gist(message: str) -> str:
    """The one line of the compiler's message that says most."""
    if call := re.search(r">>> (.*)", message):
        reason = re.search(r"TypingError: ((?:too many|missing a|got an) .*)", message)
        if reason:
            return f"{call[1].partition('(')[0]}(): {reason[1]}."
        return f"it has no {call[1]:.{_LONGEST_QUOTE}}."
    lines = [line.strip() for line in message.splitlines()]
    telling = [line for line in lines if line and not line.startswith(("Failed in", "- Resol"))]
    return f"{telling[0].rstrip('.'):.{_LONGEST_QUOTE}}." if telling else "nothing more."


def _untyped_global(function: FunctionType, name: str) -> str:
    value = inspect.getclosurevars(function).nonlocals.get(name, function.__globals__.get(name))
    if isinstance(value, FunctionType):
        return f"Put @sl.part above `def {value.__name__}`, so that compiled code can call it."
    if value is None:
        return f"Compiled code cannot use {name}, so do without it, or remove @sl.part."
    return (
        f"Compiled code cannot read the {type(value).__name__} {name}, so keep what you need of it "
        "in numbers, tuples or NumPy arrays."
    )


def _unknown_attribute(function: FunctionType, name: str, owner: str) -> str:
    if owner == "NumPyRandomGeneratorType":
        return f"Compiled code has no rng.{name}, so draw with rng.random() or rng.integers(0, n)."
    if owner == "Module":
        return f"Compiled code has no {name} in this module, so check its name or write a loop."
    classes = classes_named(owner)
    if not classes:
        return f"In compiled code this {owner} has no {name}, so check the name and the type."
    members = [member for member in dir(classes[-1]) if member not in dir(tuple)]
    if name in members:
        return f"Only fields and plain methods are compiled, so make {owner}.{name} one of those."
    public = [member for member in members if not member.startswith("_")]
    if close := difflib.get_close_matches(name, public, n=1):
        return f"{owner} has no {name}: did you mean {close[0]}?"
    return f"{owner} has no {name}, so use one of {', '.join(public)}."


_FIXES: dict[str, str | Callable[..., str]] = {
    r">>> integers_in\((.*)\)": (
        "A next state must be an integer, or a tuple, NamedTuple or array of integers, and this "
        "one is {0}. Use // and int() to keep it whole."
    ),
    r">>> count_fields\(": (
        "A reward must be a number, a NamedTuple of numbers, or a dict of numbers that is written "
        "out in the function that yields it, and is never read or changed."
    ),
    r">>> fourth_flag\(|in _record|in _choose": (
        "Each outcome must be (probability, next_state, reward), or have True or False as a fourth "
        "item."
    ),
    r"Untyped global name '(\w+)'": _untyped_global,
    r"assigned to variable '(\w+)' in (?:globals|a closure)": _untyped_global,
    r"Unknown attribute '(\w+)' of type (\w+)": _unknown_attribute,
    r"name '(\w+)' is not defined": "{0} is not defined, so check its spelling, or import it.",
    r"(?:lowering .*\.|resolve setattr: .*\.)(\w+) = ": (
        "A part's fields cannot be assigned, so keep {0} in an array, and assign to its items, as "
        "in self.{0}[0] += 1."
    ),
    r"Can't unify return type from the following types: (.*)": (
        "Make every return give values of the same number and kinds, where now they give {0}."
    ),
    r"Cannot unify (.*) for '(\w+)": "{1} holds both {0}, so give each a variable of its own.",
    r"unsupported NumPy function '([\w.]+)'": "Compiled code has no {0}, so write it as a loop.",
    r">>> setitem\(readonly ": (
        "This array is read-only, as every global one is, so change an array that is a field."
    ),
    r">>> [gs]etitem\([^(]*array\([^)]*\), (?:float|(?:Uni)?Tuple\([^)]*float)": (
        "An index must be an integer, so convert it with int()."
    ),
    r">>> NumPyRandomGeneratorType_integers\(\w+, [^,]*\)\n": (
        "Give both ends, as in rng.integers(0, n)."
    ),
    r"compiler re-entrant": "A part cannot call itself, so write the recursion as a loop.",
}
"""For each pattern in the compiler's message, a sentence, or a function that makes one."""


def _fix(failure: Failure) -> str:
    for pattern, fix in _FIXES.items():
        if match := re.search(pattern, failure.message):
            if isinstance(fix, str):
                return fix.format(*match.groups())
            return fix(failure.function, *match.groups())
    return (
        "This does not compile, so rewrite it with numbers, arrays and loops, or remove @sl.part. "
        f"The compiler says: {_gist(failure.message)}"
    )
