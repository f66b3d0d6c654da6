"""A file in Cassandra's format as a stream of tokens."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sterling.arrays import Array, Flags, Floats, Integers
from sterling.compiled import kernel, part
from sterling.errors import SterlingError
from sterling.formats.strings import dictionary_encode

_NUMBER = r"^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?$"
_MOST_DIGITS = 15

_SPACE, _TAB, _NEWLINE, _RETURN, _END_OF_FILE = b" \t\n\r\x1a"
_HASH, _COLON, _STAR, _PLUS, _MINUS, _NINE, _SMALL_E, _LARGE_E = b"#:*+-9eE"


class Tokens:
    """Every token is a code for its text, so that each distinct text is examined only once."""

    def __init__(self, name: str, text: bytes) -> None:
        self.name = name
        if not text.isascii():
            text = text.replace("\u00a0".encode(), b" ")
        characters = np.frombuffer(text, np.uint8)
        packed = np.empty(len(characters), np.uint8)
        offsets = np.empty(len(characters) + 2, np.int32)
        line_ends = np.empty(len(characters), np.int32)
        count, lines = _split(characters, packed, offsets, line_ends)
        self._line_ends = line_ends[:lines].copy()

        # One more token, which is empty, stands for the end of the file.
        offsets[count + 1] = offsets[count]
        buffers = pa.py_buffer(offsets), pa.py_buffer(packed)
        tokens = pa.StringArray.from_buffers(count + 1, *buffers)
        self._codes, self._texts = dictionary_encode([tokens])
        numeric = pc.if_else(pc.match_substring_regex(self._texts, _NUMBER), self._texts, "nan")
        self._numbers = np.asarray(numeric.cast(pa.float64()))

    def __len__(self) -> int:
        return len(self._codes) - 1

    def text(self, position: int) -> str:
        return self._texts[self._codes[position]].as_py()

    def texts(self, first: int, stop: int) -> list[str]:
        return self._texts.take(self._codes[first:stop]).to_pylist()

    def are(self, text: str, positions: Integers | slice = slice(None)) -> Flags:
        """Whether the token at each position is this one."""
        return self._codes[positions] == pc.index(self._texts, text).as_py()

    def numbers(self, positions: Integers | slice) -> Floats:
        """The tokens' values, with NaN for those that are no numbers."""
        return self._numbers[self._codes[positions]]

    def items(self, positions: Integers, names: Sequence[object]) -> Integers:
        """Which of `names` each token is, by its name or its position from 0. Otherwise -1."""
        items = np.where(self._is_whole & (self._numbers < len(names)), self._numbers, -1)
        if not isinstance(names, range):
            by_name = pc.index_in(self._texts, pa.array(names)).fill_null(-1)
            items = np.maximum(items, by_name)
        return items.astype(np.int32)[self._codes[positions]]

    @cached_property
    def _is_whole(self) -> Flags:
        """For each distinct text, whether it is all digits."""
        is_short = pc.less_equal(pc.binary_length(self._texts), _MOST_DIGITS)
        return np.asarray(pc.and_(pc.ascii_is_decimal(self._texts), is_short), bool)

    def fault(self, position: int, text: str) -> SterlingError:
        """The error for the line on which a token stands."""
        position = min(position, len(self) - 1)
        line = np.searchsorted(self._line_ends, position, "right") + 1
        return SterlingError(f"{self.name}, line {line}: {text}.")

    def expected(self, position: int, what: str) -> SterlingError:
        found = f"{self.text(position)!r:.60}" if position < len(self) else "the end of the file"
        return self.fault(position, f"expected {what}, and found {found}")


@part
def _is_sign(character: int) -> bool:
    return character in (_PLUS, _MINUS)


@part
def _is_single(character: int) -> bool:
    """Whether a character is a token by itself."""
    return character in (_COLON, _STAR)


@part
def _goes_on(first: int, last: int, character: int) -> bool:
    """Whether a character belongs to the token before it, given that token's first and last."""
    if _is_single(character) or _is_single(last):
        return False
    if not _is_sign(character):
        return True
    is_number = first <= _NINE
    if is_number:
        return last in (_SMALL_E, _LARGE_E)
    return character == _MINUS


@kernel
def _split(text: Array, packed: Array, offsets: Integers, line_ends: Integers) -> tuple[int, int]:
    """Pack the tokens end to end, and note where each begins and how many precede each line's end.

    A sign is joined to what follows it, across any spaces. Returns the counts of tokens and lines.
    """
    count = lines = length = 0
    in_comment = False
    after_space = True
    for at in range(len(text)):
        character = text[at]
        is_pair = character == _RETURN and at + 1 < len(text) and text[at + 1] == _NEWLINE
        if character == _NEWLINE or (character == _RETURN and not is_pair):
            line_ends[lines] = count
            lines += 1
            in_comment = False
        in_comment |= character == _HASH
        is_space = character in (_SPACE, _END_OF_FILE) or _TAB <= character <= _RETURN
        if in_comment or is_space:
            after_space = True
            continue
        joined = False
        if count:
            first = packed[offsets[count - 1]]
            last = packed[length - 1]
            is_lone_sign = _is_sign(last) and offsets[count - 1] == length - 1
            joined = (is_lone_sign or not after_space) and _goes_on(first, last, character)
        if not joined:
            offsets[count] = length
            count += 1
        packed[length] = character
        length += 1
        after_space = False
    offsets[count] = length
    return count, lines
