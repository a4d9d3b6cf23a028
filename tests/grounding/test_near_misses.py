"""Answers that differ from their source in one small thing, and right ones that only look so."""

import json

import pytest

from tests.grounding.test_gate import Agreeing, check, verdicts
from towpath.harness.grounding.answers import Draft, has_invention, what_is_missing
from towpath.harness.grounding.citations import Passage

STATES = {"payment_status": "paid", "shipping_status": "pending"}
DATES = {"ordered": "2027-01-02", "eta": "2027-01-09"}
STOCK = [{"product": "kettle", "price": 25, "stock": 0}, {"product": "toaster", "price": 40, "stock": 9}]


@pytest.mark.parametrize(
    ("result", "right", "wrong"),
    [
        (STATES, "The payment status is paid", "The payment status is pending"),
        (STATES, "The payment is paid and shipping is pending", "Shipping is paid and the payment is pending"),
        (DATES, "It should arrive on January 9, 2027", "It should arrive on January 2, 2027"),
        (DATES, "Your order will be delivered on January 9", "Your order will be delivered on January 2"),
        ({"subtotal": 100, "total": 120}, "The total is 120", "The total is 100"),
        ({"from": "Dover", "to": "Calais"}, "It is from Dover to Calais", "It is from Calais to Dover"),
        (STOCK, "The toaster is in stock", "The kettle is in stock"),
        (STOCK, "We have nine toasters left", "We have one toaster left"),
        (STOCK, "The kettle costs $25", "The kettle costs more than 25"),
        (STOCK, "The toaster has a price of 40 with a stock of 9", "The toaster has a price of 9 with a stock of 40"),
        ({"total": 129.5, "currency": "EUR"}, "The total is €129.50", "The total is $129.50"),
        ({"balance": -20}, "The balance is -$20", "The balance is 20"),
        ({"status": "refunded"}, "Your order was refunded", "Your order will be refunded"),
        ({"pickup_time": "09:00"}, "The pickup time is 9 am", "The pickup time is 9 pm"),
        ({"storage": "5 GB"}, "The storage is 5 GB", "The storage is 5 TB"),
    ],
)
async def test_to_use_only_a_rows_words_is_not_to_restate_it(result, right, wrong):
    assert (await check(f"{right} [T1].", {"T1": json.dumps(result)})).supported
    assert not (await check(f"{wrong} [T1].", {"T1": json.dumps(result)})).supported


@pytest.mark.parametrize(
    ("source", "answer"),
    [
        ("Shipping costs $5.", "Shipping costs €5 [E1]."),
        ("Shipping costs 5 euros.", "Shipping costs $5 [E1]."),
        ("Members get $5 off.", "Members get 5% off [E1]."),
        ("Members get $5.00 off.", "Members get 5% off [E1]."),
        ("Members get 5 percent off.", "Members get $5 off [E1]."),
        ("| Basic | 12 | 3 |", "| Basic | 1 | 23 | [E1]"),
        ("There is a limit of 250 words.", "There is a limit of 900 words [E1]."),
        ("Gift cards cannot be returned. Print it.", "You can return gift cards as follows:\n1. Print it [E1]."),
        ("Print it.", "Print it [E1]. Shipping is free in the U.S. Would you like more help?"),
        ("Print it.", "Print it [E1]. Shipping is always free 😀 Anything else?"),
        ("Print it.", "Print it [E1].\n- Every customer also gets a free voucher and free delivery\nIs that all?"),
    ],
)
async def test_the_rules_block_it_whatever_the_model_says(source, answer):
    assert not (await check(answer, {"E1": source}, model=Agreeing())).supported


@pytest.mark.parametrize(
    ("source", "answer"),
    [
        ("The fee for a call is 5e-05.", "A call has a fee of 0.00005 [E1]."),
        ("The fee for a call is 0.00005.", "A call has a fee of 5e-05 [E1]."),
        ("The sale ends on 12 May.", "The sale ends on May 12 [E1]."),
        ("Children under 12 can travel free. It ends on March 5.", "Children under 12 may travel free [E1]."),
        ("Our support desk closes at 5 pm EST.", "Support closes 5 pm EST [E1]."),
        ("Orders that go to Los Angeles arrive in 2 days.", "Orders to Los Angeles arrive in 2 days [E1]."),
        ("A delivery to Zürich takes 2 days.", "Delivery to Zürich takes 2 days [E1]."),
        ("You can track a parcel at example.com/track.", "You can track it at https://example.com/track [E1]."),
        ("Members get $5 or 5 % off.", "Members get 5% off [E1]."),
        ("Shipping costs 5 euros, and 5% is tax.", "Shipping costs €5 [E1]."),
        ("Shipping costs 5 euros.", "Shipping costs €5 [E1]."),
        ("Shipping costs $10.00. Members get 10% off.", "Shipping costs $10 [E1]."),
        ("Shipping costs USD 10. Members get 10% off.", "Shipping costs $10 [E1]."),
        ('{"price": 10, "offer": "10% off"}', "The price is $10 [E1]."),
        ('{"discount_percent": 10, "note": "Shipping costs $10"}', "The discount is 10% [E1]."),
        ('{"product": "flour", "weight": "5 pounds", "price": 4}', "The flour costs $4 [E1]."),
        ('{"_id": {"$oid": "ab"}, "product": "sterling silver ring", "price": 40}', "The ring costs €40 [E1]."),
        ("Children under 12 can travel with an adult.", "Children under 12 may, with an adult, travel [E1]."),
        ("Print it.", "Here is a summary of the text in 20 words:\nPrint it [E1]."),
        ("Gift cards cannot be returned. Print it.", "You can return a lamp as follows:\n1. Print it [E1]."),
    ],
)
async def test_the_rules_find_no_fault_in_another_way_to_write_it(source, answer):
    assert (await check(answer, {"E1": source}, model=Agreeing())).supported


async def test_a_contraction_is_a_negation_and_no_term():
    sources = {"E1": "Gift cards are returned.", "E2": "Gift cards aren't returned."}
    assert verdicts(await check("Gift cards are returned [E1].", sources)) == ["conflicting"]


@pytest.mark.parametrize(
    ("data", "invents"),
    [('{"rooms":[10,200]}', False), ('{"line1":"Free"}', False), ('{"rooms":[10,20]}', True), ('{"30":"Free"}', True)],
)
async def test_the_numbers_in_data_are_those_of_its_values(data, invents):
    passages = {"E1": Passage("rooms", "1", "Rooms 10 and 200 are free.")}
    assert await has_invention(Draft("", data), passages, "", []) == invents


async def test_half_a_character_in_a_tools_json_is_quoted_as_its_escape():
    result = '{"note": "The café is shut \\ud83d for repairs this week. Parcels can be collected next door."}'
    found = await check("The café is shut for repairs [T1].", {"T1": result}, model=Agreeing())
    assert found.citations
    assert all(citation.quote in result for citation in found.citations)


def test_an_abstention_names_the_missing_subject_and_not_the_way_it_was_asked():
    ending = what_is_missing("How long does the warranty last?", {"E1": Passage("d", "c", "Refunds last five days.")})
    assert "none mentions: warranty." in ending.text
