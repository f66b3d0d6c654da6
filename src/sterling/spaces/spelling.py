"""Labels that look like slips of typing for other labels."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

_SHORTEST_WORD = 3
"""In a shorter word, as in room_a and room_b, one letter is what tells labels apart."""

_LONGEST_WORDING = 64
_PIECES = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[^\W\d_]+|[^\w\s.,'\"()\0]")
_NUMBERS = re.compile(r"(?:(?<!\w)-)?\d+(?:\.\d+)?")
_HYPHEN = re.compile(r"(?<=\w)-(?=[^\W\d])")
_ACCENTS = re.compile("[\u0300-\u036f]")


def essence(label: object) -> str:
    """What is left of a label without its letter case, its width and a final period."""
    return unicodedata.normalize("NFKC", str(label)).casefold().strip(' .\0"')


class _Spelling(NamedTuple):
    """A label as its numbers, and its words without case, accents or what separates them."""

    numbers: tuple[float, ...]
    words: tuple[str, ...]

    @classmethod
    def of(cls, label: object) -> "_Spelling":
        text = _text(label)
        if not text.isascii():
            text = unicodedata.normalize(
                "NFC", _ACCENTS.sub("", unicodedata.normalize("NFKD", text))
            )
        words = _PIECES.findall(_HYPHEN.sub(" ", text))
        return cls(_numbers(text), tuple(word.casefold() for word in words))

    @property
    def letters(self) -> str:
        return "".join(self.words)

    def variants(self) -> Iterator[tuple[tuple[float, ...], str]]:
        """Itself, and itself less each letter. Spellings that are one slip apart share one."""
        letters = self.letters
        yield self.numbers, letters
        if len(letters) <= _LONGEST_WORDING:
            for at in range(len(letters)):
                yield self.numbers, letters[:at] + letters[at + 1 :]


def look_alikes(
    suspects: Iterable[object], others: Iterable[object]
) -> Iterator[tuple[object, object]]:
    """Each suspect that looks like a slip for one of the others, with that other.

    A slip is another letter case, accent or separator; or one letter that is added, dropped,
    changed, or swapped with the next. Different numbers are never a slip. Nor is a letter where
    the others differ among themselves in that way, as HHT and HTT do.
    """
    spellings = [(label, _Spelling.of(label)) for label in suspects]
    numbers = {spelling.numbers for _, spelling in spellings}
    by_variant: dict[object, list[tuple[object, _Spelling]]] = defaultdict(list)
    for label in others:
        if _numbers(_text(label)) in numbers:
            spelling = _Spelling.of(label)
            for variant in set(spelling.variants()):
                by_variant[variant].append((label, spelling))

    def near(spelling: _Spelling) -> Iterator[tuple[object, _Spelling]]:
        for variant in spelling.variants():
            yield from by_variant.get(variant, ())

    def has_siblings(spelling: _Spelling) -> bool:
        return any(_one_edit_apart(spelling.letters, one.letters) for _, one in near(spelling))

    for label, spelling in spellings:
        for other, known in near(spelling):
            if spelling.letters == known.letters:
                is_slip = bool(spelling.letters) or essence(label).lstrip("0") == essence(
                    other
                ).lstrip("0")
            else:
                is_slip = _is_mistyped(spelling, known) and not has_siblings(known)
            if is_slip:
                yield label, other
                break


def _text(label: object) -> str:
    return " ".join(map(_text, label)) if isinstance(label, tuple) else str(label)


def _numbers(text: str) -> tuple[float, ...]:
    return tuple(map(float, _NUMBERS.findall(text)))


def _is_mistyped(one: _Spelling, other: _Spelling) -> bool:
    if not _one_edit_apart(one.letters, other.letters):
        return False
    changed = set(one.words) ^ set(other.words)
    return any(len(word) >= _SHORTEST_WORD for word in changed)


def _one_edit_apart(one: str, other: str) -> bool:
    """Whether the Damerau-Levenshtein distance is 1."""
    shorter, longer = sorted((one, other), key=len)
    at = next((i for i, letter in enumerate(shorter) if letter != longer[i]), len(shorter))
    if len(shorter) != len(longer):
        return shorter[at:] == longer[at + 1 :]
    is_changed = shorter[at + 1 :] == longer[at + 1 :]
    is_swapped = shorter[at : at + 2] == longer[at : at + 2][::-1]
    return one != other and (is_changed or (is_swapped and shorter[at + 2 :] == longer[at + 2 :]))
