import pytest

from towpath.harness.retrieval.fusion import fuse, spread
from towpath.harness.retrieval.query import MAX_QUERY_CHARS, analyse
from towpath.schemas.envelope import Part


def test_a_chatty_message_is_searched_by_its_question_its_story_and_its_entities():
    message = "We moored at the marina all winter. Hello, what does fault E-417 mean on a Vetus pump? Thanks"
    asked, story, entities = analyse(message).variants
    assert asked.text == "what does fault E-417 mean on a Vetus pump?"
    assert story.text == message
    assert (entities.text, entities.dense) == ("E-417 Vetus", False)
    assert asked.weight > story.weight > entities.weight


def test_a_plain_question_is_not_searched_twice():
    assert [variant.text for variant in analyse("How long does a refund take?").variants] == [
        "How long does a refund take?"
    ]


@pytest.mark.parametrize("follow_up", ["And in winter?", "Is it cheaper for members?", "Why?", "Can I pay for that?"])
def test_a_follow_up_takes_the_subject_of_the_question_before(follow_up):
    query = analyse(follow_up, "Good morning! What does a mooring cost?")
    assert query.asked == f"What does a mooring cost? {follow_up}"


def test_a_new_subject_does_not():
    assert analyse("When does the lock open?", "What does a mooring cost?") == analyse("When does the lock open?")


def test_a_question_after_a_long_paste_is_found():
    query = analyse("The pump ran dry again. " * 5000 + "Where is the reset switch?")
    assert query.asked == "Where is the reset switch?"
    assert len(query.text) <= MAX_QUERY_CHARS


def test_a_blank_message_asks_nothing():
    assert analyse(" \n", "What does a mooring cost?").variants == ()


def ranking(ids):
    return [Part(id=id) for id in ids]


def test_fusion_prefers_agreement_then_weight_then_id():
    assert [part.id for part in fuse([(1, ranking("xb")), (1, ranking("ab")), (1.5, ranking("z"))])] == list("bzax")


def test_fusion_keeps_apart_two_bases_chunks_of_one_id():
    assert len(fuse([(1, [Part(id="faq#1", text="Ropes."), Part(id="faq#1", text="Locks.")])])) == 2


def test_a_second_chunk_of_one_section_gives_way_but_another_section_does_not():
    texts = ["# Guide > Locks\nOne.", "# Guide > Locks\nTwo.", "# Guide > Weirs\nThree."]
    hits = [Part(name="guide", text=text, score=1 - rank / 10) for rank, text in enumerate(texts)]
    assert [hit.text for hit in spread(hits)] == [texts[0], texts[2], texts[1]]
