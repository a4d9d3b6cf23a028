import pytest

from towpath.harness.knowledge.sentences import sentences
from towpath.harness.retrieval.compression import GAP, compress
from towpath.schemas.envelope import Part

FILLER = " ".join(f"Herons were counted along reach {number} during spring." for number in range(6))


def compressed(text, request="What does a mooring cost?"):
    *best, last = compress([Part(text=text)] * 3, request)
    assert [passage.text for passage in best] == [text, text]
    assert all(piece.strip() in text for piece in last.text.split(GAP))
    return last.text


def test_what_stays_is_verbatim_under_its_heading_and_each_gap_is_marked():
    text = compressed(f"# Harbour\n{FILLER} A mooring is  $9 a night. {FILLER}")
    assert sentences(text) == ["# Harbour", GAP, "A mooring is  $9 a night.", GAP]


@pytest.mark.parametrize(
    "unit",
    [
        "A mooring is $9 a night. Boats over 20 metres are excluded.",
        "A mooring is $9 a night. It doubles in August.",
        "The east basin opened in May. Its moorings are free.",
        "\n\nWhat does a mooring cost?\nNine dollars.\n\n",
        "\n\nMooring fees:\n- Summer, $9\n- Winter, $4",
        "\n\n| Service | Fee |\n|---|---|\n| Water | $1 |\n| Mooring | $9 |",
    ],
)
def test_a_sentence_keeps_what_it_cannot_be_read_without(unit):
    text = compressed(f"{FILLER} {unit}\n\n{FILLER}")
    assert unit.strip() in text
    assert GAP in text


@pytest.mark.parametrize(
    "text",
    [
        f"{FILLER} Berths are $9 a night. {FILLER}",
        f"# Mooring\n{FILLER} Berths are $9 a night. Book a mooring early. {FILLER}",
        f"{FILLER} Set the mooring fee.\n```\nfee = 9\n```\n{FILLER}",
        "Herons nest here. A mooring is $9.",
    ],
    ids=["found by meaning", "found by heading", "code", "short"],
)
def test_in_doubt_a_passage_stays_whole(text):
    assert compressed(text) == text
