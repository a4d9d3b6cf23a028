import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from towpath.harness.knowledge.sentences import sentences

WRAPPED = "A parcel that was sent on a working day before noon reaches\nScotland two days later."


@pytest.mark.parametrize(
    "expected",
    [
        ["It costs $4.50.", "Is that all?", "Yes!"],
        ["Dr. Jones of Acme Inc. wrote on Jan. 5, e.g. See Fig. 2.", "Then nothing."],
        ["J. R. Smith left the U.S. Navy for the U.K.", "The ship stayed."],
        ["Bring pens, paper, etc.", "Nothing else is needed."],
        ["Refunds take five days. [E2]", "Shipping is free [E1].", "So is packing.[E1][E3]", "Done. [E4]"],
        ['She asked "why?" and left.', '"Stop."', "He did."],
        ["see example.com/a.b for v1.2.3.", "then call us"],
        ["Read this.", "[The policy](https://example.com) applies."],
        [WRAPPED],
    ],
)
def test_prose_is_split_where_a_reader_would(expected):
    assert sentences(" ".join(expected)) == expected


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_headings_items_and_rows_stand_alone(newline):
    lines = ["## 2. Returns", "you need:", "- a box", "- tape", "1. Pack it.", "2) Send it", "| a | b |", "Hi", "Bye"]
    assert sentences(newline.join(lines)) == lines


@settings(max_examples=300, derandomize=True, database=None, deadline=None)
@given(st.text('aA1.?! \n\r\t[]"#-|\u3002\u00a0', max_size=60))
def test_sentences_are_verbatim_and_only_white_space_is_lost(text):
    rest = text
    for sentence in sentences(text):
        assert sentence == sentence.strip() != ""
        assert rest.lstrip().startswith(sentence)
        rest = rest.lstrip()[len(sentence) :]
    assert not rest.strip()


@pytest.mark.parametrize("unit", [".", " ", "a. ", "A.", ".[x]", "[", '."', "\n", "-", ".[.]"])
def test_repetitive_text_takes_linear_time(unit):
    began = time.process_time()
    sentences(unit * 30_000 + "x")
    assert time.process_time() - began < 1.5
