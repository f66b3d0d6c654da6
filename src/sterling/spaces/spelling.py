"""Labels that look like slips of typing for other labels."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from sterling.errors import SterlingError

_SHORTEST_WORD = 3
"""In a shorter word, as in room_a and room_b, one letter is what tells labels apart."""

_MOST_WORDINGS = 20
"""Ours. A model that was typed has only a few kinds of ending, and of slip."""

_PIECES = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[^\W\d_]+|[^\w\s.,'\"()\0]")
_NUMBERS = re.compile(r"(?:(?<!\w)-)?\d+(?:\.\d+)?")
_HYPHEN = re.compile(r"(?<=\w)-(?=[^\W\d])")
_ACCENTS = re.compile("[\u0300-\u036f]")


def essence(label: object) -> str:
    """What is left of a label without its letter case, its width and a final period."""
    return unicodedata.normalize("NFKC", str(label)).casefold().strip(' .\0"')


class _Spelling(NamedTuple):
    """A label as its numbers, and its letters without case, accents or what separates words."""

    numbers: tuple[float, ...]
    letters: str

    @classmethod
    def of(cls, label: object) -> "_Spelling":
        text = _plain_text(label)
        if text.isalpha():
            return cls((), text.casefold())
        return cls(tuple(map(float, _NUMBERS.findall(text))), "".join(_words(text)))

    def halves(self, length: int) -> list[object]:
        """Its two ends. An edit that leaves `length` letters leaves one of them as it was."""
        count = max(length - 2, 0) // 2
        head = self.letters[:count]
        tail = self.letters[len(self.letters) - count :]
        return [(self.numbers, length, head, ""), (self.numbers, length, "", tail)]


def look_alikes(
    suspects: Sequence[object], others: Sequence[object]
) -> Iterator[tuple[object, object]]:
    """Each suspect that looks like a slip for one of the others, with that other.

    A slip is another letter case, accent or separator; or one letter that is added, dropped,
    changed, or swapped with the next. Different numbers are never a slip. Nor is it one where the
    labels are generated: where the others differ among themselves in that way, as HHT and HTT do,
    or where the suspects have very many wordings.
    """
    spellings = {label: _Spelling.of(label) for label in suspects}
    if len({spelling.letters for spelling in spellings.values()}) > _MOST_WORDINGS:
        spellings = {}
    by_case = {_without_case(label): label for label in suspects}
    alike = {by_case[key]: one for one in others if (key := _without_case(one)) in by_case}
    yield from alike.items()
    spellings = {label: spelling for label, spelling in spellings.items() if label not in alike}
    found = [
        (label, other)
        for label, other in _near(spellings, others)
        if _is_slip(label, other, spellings[label], _Spelling.of(other))
    ]
    originals = {other: _Spelling.of(other) for _, other in found}
    generated = {label for label, other in _near(originals, others) if label != other}
    yield from ((label, other) for label, other in found if other not in generated)


def _without_case(label: object) -> str:
    return str(label).casefold().removesuffix(".")


def _near(
    spellings: Mapping[object, _Spelling], others: Sequence[object]
) -> Iterator[tuple[object, object]]:
    """The pairs of labels with the same numbers, and letters that are at most an edit apart."""
    if not spellings:
        return
    by_half = defaultdict(list)
    for label, spelling in spellings.items():
        for length in range(len(spelling.letters) - 1, len(spelling.letters) + 2):
            for half in spelling.halves(length):
                by_half[half].append(label)
    numbers = {spelling.numbers for spelling in spellings.values()}
    for other in others:
        # Most labels are told apart by their numbers, which are the quicker to find.
        text = _plain_text(other)
        if not text.isalpha() and tuple(map(float, _NUMBERS.findall(text))) not in numbers:
            continue
        own = _Spelling.of(text)
        head, tail = own.halves(len(own.letters))
        if head in by_half or tail in by_half:
            for label in dict.fromkeys([*by_half.get(head, ()), *by_half.get(tail, ())]):
                letters = spellings[label].letters
                if letters == own.letters or _one_edit_apart(letters, own.letters):
                    yield label, other


def _is_slip(label: object, other: object, spelling: _Spelling, known: _Spelling) -> bool:
    if not (spelling.letters or known.letters):
        return essence(label).lstrip("0") == essence(other).lstrip("0")
    changed = set(_words(_plain_text(label))) ^ set(_words(_plain_text(other)))
    return spelling.letters == known.letters or any(len(word) >= _SHORTEST_WORD for word in changed)


def _plain_text(label: object) -> str:
    text = " ".join(map(_plain_text, label)) if isinstance(label, tuple) else str(label)
    if text.isascii():
        return text
    return unicodedata.normalize("NFC", _ACCENTS.sub("", unicodedata.normalize("NFKD", text)))


def _words(text: str) -> list[str]:
    return [word.casefold() for word in _PIECES.findall(_HYPHEN.sub(" ", text))]


def _one_edit_apart(one: str, other: str) -> bool:
    """Whether the Damerau-Levenshtein distance is 1."""
    shorter, longer = sorted((one, other), key=len)
    at = next((i for i, letter in enumerate(shorter) if letter != longer[i]), len(shorter))
    if len(shorter) != len(longer):
        return shorter[at:] == longer[at + 1 :]
    is_changed = shorter[at + 1 :] == longer[at + 1 :]
    is_swapped = shorter[at : at + 2] == longer[at : at + 2][::-1]
    return one != other and (is_changed or (is_swapped and shorter[at + 2 :] == longer[at + 2 :]))


def check_no_slip(what: str, given: Iterable[object], known: Iterable[object]) -> None:
    """Refuse a label that is not known, but differs from a known one only in how it is typed."""

    def words_among(labels: Iterable[object]) -> list[object]:
        texts = (label for label in labels if isinstance(label, str | tuple))
        return [tuple(label) if isinstance(label, tuple) else label for label in texts]

    words = words_among(known)
    unknown = [label for label in words_among(given) if label not in words]
    if not unknown:
        return
    by_essence = {essence(label): label for label in words}
    for label in unknown:
        if (meant := by_essence.get(essence(label))) is not None:
            raise SterlingError(f"{what} has {label!r}, which is elsewhere written {meant!r}.")
