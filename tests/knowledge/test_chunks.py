import random
import re

import pytest

from towpath.harness.knowledge.chunks import MAX_CHUNK_CHARS, Chunker
from towpath.harness.knowledge.files import SourceDocument

TOKEN = "<EMAIL_3fa91c0b7e2d4a55>"


@pytest.fixture
def cut(embedder):
    chunker = Chunker(embedder.count_tokens, embedder.window_tokens)
    return lambda text, **fields: list(chunker.chunks(SourceDocument("id", text, **fields)))


def test_chunks_follow_headings_and_say_where_they_stand(cut):
    text = "# Guide\n## Locks\nOpen slowly.\n```\n# a comment\n```\n### Ask first\n\nBridges\n-------\nDuck."
    assert cut(text, title="Guide", markdown=True) == [
        "# Guide > Locks\nOpen slowly.\n```\n# a comment\n```",
        "Guide > Locks > Ask first",
        "# Guide > Bridges\nDuck.",
    ]


def test_a_long_section_is_cut_between_sentences_with_overlap(cut):
    chunks = cut(" ".join(f"Boat {number} passed the lock at noon." for number in range(100)))
    numbers = [[int(number) for number in re.findall(r"\d+", chunk)] for chunk in chunks]
    assert 3 < len(chunks) < 6
    assert all(chunk.startswith("Boat") and chunk.endswith("noon.") for chunk in chunks)
    assert all(numbers[at][0] < numbers[at + 1][0] <= numbers[at][-1] for at in range(len(chunks) - 1))


@pytest.mark.parametrize("seed", range(25))
def test_any_text_fits_the_window_keeps_tokens_whole_and_loses_nothing(cut, embedder, seed):
    draw = random.Random(seed)
    fillers = [
        " ",
        " ",
        ". ",
        "\n",
        "\n\n## ",
        TOKEN,
        TOKEN * 30,
        "\u6c34" * 300,
        "q7z" * 900,
        " " * 3000,
        "word " * 90,
    ]
    fillers = draw.sample(fillers, 4)
    marks = [chr(0x3400 + number) for number in range(30)]  # single characters, which no cut can split
    text = "".join(mark + draw.choice(fillers) for mark in marks[1:])
    chunks = cut(text, title=draw.choice(["", "long " * 200, TOKEN * 9]) + marks[0], markdown=seed % 2 == 0)
    for chunk in chunks:
        assert len(chunk) <= MAX_CHUNK_CHARS
        assert embedder.count_tokens(chunk) <= embedder.window_tokens
        assert "<" not in chunk.replace(TOKEN, "")
    assert set(marks) <= set("".join(chunks))
