import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, strategies as st

from sterling.arrays import stable_sort
from sterling.formats import strings

NEARLY_INTEGERS = st.one_of(
    st.text("-+0019x. ", max_size=4),
    st.integers(-9, 9).map(lambda gap: str(2**63 + gap)),
    st.integers(-(10**20), 10**20).map(str),
)


def sliced(texts):
    """An array that begins within its buffers."""
    return pa.array(["before", *texts, "after"], pa.string())[1:-1]


@given(st.lists(NEARLY_INTEGERS, max_size=2))
def test_integers_are_those_that_python_writes(texts):
    def is_usual(text):
        digits = text.removeprefix("-")
        return digits.isdigit() and str(int(text)) == text and int(digits) < 2**63

    out = np.empty(len(texts), np.int64)
    if all(map(is_usual, texts)):
        strings.parse_integers(sliced(texts), out)
        assert out.tolist() == list(map(int, texts))
    else:
        with pytest.raises(ValueError, match="usual form"):
            strings.parse_integers(sliced(texts), out)


@given(st.lists(st.lists(st.text("a\0\1é", max_size=10), max_size=30), max_size=4))
def test_distinct_strings_are_those_of_a_dict(chunks):
    texts = [text for chunk in chunks for text in chunk]
    codes, distinct = strings.dictionary_encode(list(map(sliced, chunks)))
    assert distinct.to_pylist() == list(dict.fromkeys(texts))
    assert distinct.take(codes).to_pylist() == texts


@given(st.lists(st.text("1., é\t", max_size=3), max_size=4))
def test_characters_are_found_and_swapped_as_in_python(texts):
    array = sliced(texts)
    swapped = [text.translate(str.maketrans(".,", ",.")) for text in texts]
    assert strings.with_marks_swapped(array).to_pylist() == swapped
    assert strings.contains(pa.chunked_array([array]), ",") == ("," in "".join(texts))
    assert strings.are_all_visible(array) == all(text and not text.strip("1.,") for text in texts)


@given(st.lists(st.integers(0, 3), max_size=20), st.sampled_from([1, 2**57, 2**61]))
def test_a_stable_sort_is_that_of_python(small, scale):
    keys = scale * np.array(small, np.int64)
    ascending, order = stable_sort(keys)
    assert order.tolist() == sorted(range(len(small)), key=small.__getitem__)
    assert ascending.tolist() == sorted(keys)
