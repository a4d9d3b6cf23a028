"""What the rules find besides e-mail, phones and cards, and the settings that steer them."""

import json
import random
import time
import uuid

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from towpath.harness.guards import rules
from towpath.harness.guards.finder import Finder, find
from towpath.harness.guards.reading import Reading
from towpath.settings.pii import Pii

# Put together here, so that no scanner takes this file for a leak.
AWS_KEY = "AKIA" + "ABCDEFGH12345678"
GITHUB_KEY = "ghp_" + "aB3" * 12
JWT = "eyJ" + "hbGciOiJIUzI1NiJ9.eyJ" + "zdWIiOiIxIn0.c2lnbmF0dXJl"
PRIVATE_KEY = "-----BEGIN RSA " + f"PRIVATE KEY-----\n{'MIIEow+/' * 8}\nAB==\n-----END RSA PRIVATE KEY-----"

FOUND = [
    ("IBAN", "Pay {} from May", "GB82 WEST 1234 5698 7654 32"),
    ("IBAN", "Pay {} from May", "BE68 5390 0754 7034"),
    ("IBAN", "{}", "de89370400440532013000"),
    ("NATIONAL_ID", "It is {}.", "123-45-6789"),
    ("NATIONAL_ID", "my ssn is {}", "123456789"),
    ("NATIONAL_ID", "It is {}.", "AB 12 34 56 C"),
    ("NATIONAL_ID", "It is {}.", "390.533.447-05"),
    ("NATIONAL_ID", "It is {}.", "54362315K"),
    ("NATIONAL_ID", "It is {}.", "RCCMNL83S18D969H"),
    ("NATIONAL_ID", "NHS number: {}", "943 476 5919"),
    ("PASSPORT", "Passport no. {} expires soon", "X1234567"),
    ("PASSPORT", '{{"passportNumber": "{}"}}', "533380006"),
    ("DRIVING_LICENCE", "My driving licence is {}.", "MORGA753116SM9IJ"),
    ("IP", "from {}:443", "203.0.113.7"),
    ("IP", "from [{}]:443", "2001:db8::8a2e:370:7334"),
    ("IP", "from {}.", "2001:db8:0:0:0:0:2:1"),
    ("SECRET", "use {} here", AWS_KEY),
    ("SECRET", "use {} here", GITHUB_KEY),
    ("SECRET", "use {}.", JWT),
    ("SECRET", "key:\n{}\nend", PRIVATE_KEY),
    ("SECRET", "postgres://app:{}@db.example.com/shop", "p%40ss"),
    ("SECRET", "redis://:{}@cache:6379", "p@ssword"),
    ("SECRET", "https://example.com/?password={}&page=2", "swordfish"),
    ("SECRET", "Authorization: Bearer {}", "abc.def"),
    ("SECRET", "DB_PASSWORD={}\nDB_PORT=5432", "swordfish"),
    ("SECRET", "db:\n  password: {}\n  port: 5432", "swordfish"),
    ("SECRET", "- name: API_KEY\n  value: {}\n", "swordfish"),
    ("SECRET", '{{"name": "API_KEY", "value": "{}"}}', "swordfish"),
    ("SECRET", '{{"clientSecret": "{}", "a": "b"}}', 'two \\"quoted\\" words'),
    ("SECRET", "my password is {}, I think", "hunter2"),
    ("ADDRESS", "Send it to {}. I am in all day", "221B Baker Street, London NW1 6XE"),
    ("ADDRESS", "Send it to {} on Monday", "1600 Amphitheatre Pkwy, Suite 4, Mountain View, CA 94043"),
    ("ADDRESS", "send it to {} tomorrow", "12 high street"),
    ("ADDRESS", "{}\nThanks", "Flat 2, 14 Mill Close\nLeeds\nLS1 4AB"),
    ("ADDRESS", "Ich wohne in der {}.", "Hauptstraße 5, 10115 Berlin"),
    ("ADDRESS", "Write to {}", "8 rue de la Paix, 75002 Paris"),
    ("ADDRESS", "Write to {}", "PO Box 123"),
    ("ADDRESS", "She lives at {} now", "Dalmatinova 4"),
]
LEFT = [
    "version 1.2.3.4, v10.0.0.1, pkg==1.2.3.4, 1.2.3.4.5, 999.1.1.1, 1.2.3.4-beta, Chrome/120.0.0.0",
    "127.0.0.1, 0.0.0.0, ::1, 10.0.0.0/8, 10:30:45, std::vector, aa:bb:cc:dd:ee:ff",
    "GB82 WEST 1234 5698 7654 33, 390.533.447-06, 54362315A",
    "My passport is 10 years old, passport 2026-03-01",
    "I forgot my password: can you reset it? My password is wrong.",
    '{"password": null, "api_key": "${KEY}", "max_tokens": 100, "next_page_token": "abc123", "secretName": "db"}',
    "https://example.com:8080/a@b and http://localhost:80",
    "checkout-7d9f8b6c5-x2k4p restarted 3 times on the way",
    "It is a 5 minute drive, or 2 miles down the road. Order 3 Garden Chairs for floor 2.",
    "No answer about order 800 000 123, and a message of 1 000 000",
]


def tokenised(text, found):
    for one in reversed(found):
        text = f"{text[: one.start]}<{one.kind}_0123456789abcdef>{text[one.end :]}"
    return text


def spans(text, field=""):
    return [(one.kind, text[one.start : one.end]) for one in find(text, ["US"], field)]


@pytest.mark.parametrize(("kind", "around", "value"), FOUND)
def test_it_is_found_whole_and_also_inside_json(kind, around, value):
    text = around.format(value)
    assert spans(text) == [(kind, value)]
    wrapped = json.dumps({"note": text, "next": "kept"})
    assert json.loads(tokenised(wrapped, find(wrapped, ["US"]))) == {
        "note": tokenised(text, find(text, ["US"])),
        "next": "kept",
    }


@pytest.mark.parametrize("text", LEFT)
def test_lookalikes_are_left(text):
    assert spans(text) == []


@pytest.mark.parametrize("text", ["Nobody answers at 374 780 163", "my number is 668 5702"])
def test_talk_of_phones_vouches_for_a_grouped_number(text):
    assert [kind for kind, _ in spans(text)] == ["PHONE"]


@pytest.mark.parametrize(
    ("field", "value", "kind"),
    [("api_key", "swordfish", "SECRET"), ("ssn", "123456789", "NATIONAL_ID"), ("street", "Kaevu 94", "ADDRESS")],
)
def test_a_field_labels_its_value(field, value, kind):
    assert spans(value, field) == [(kind, value)]
    assert spans(value, "note") == []


def test_a_password_keeps_its_spelling():
    assert find("postgres://app:p%40ss@db/shop", [])[0].value == "p%40ss"


def test_a_character_that_json_writes_as_two_escapes_is_one():
    text = json.dumps({"password": "pw\U0001f600x1", "to": "\U00020bb7\u7530@example.org"})
    found = find(text, [])
    assert [one.value for one in found] == ["pw\U0001f600x1", "\U00020bb7\u7530@example.org"]
    assert all(json.loads(f'"{text[one.start : one.end]}"') == one.value for one in found)


def test_tokenising_twice_changes_nothing_and_the_quick_look_hides_nothing():
    draw = random.Random(3)
    texts = [around.format(value) for _, around, value in FOUND] + LEFT
    for _ in range(300):
        text = draw.choice([" ", "\n", ", "]).join(draw.sample(texts, draw.randint(1, 3)))
        found = find(text, ["US"])
        assert find(tokenised(text, found), ["US"]) == [], text
        reading = Reading(text, "")
        rules.apply(rules.detectors(["US"], {}), reading)
        assert sorted(reading.found) == found


def test_generated_keys_are_left():
    draw = random.Random(2)
    for _ in range(500):
        keys = [str(uuid.UUID(int=draw.getrandbits(128))), draw.randbytes(12).hex(), f"SKU-{draw.randrange(10**9)}"]
        assert spans(json.dumps(keys)) == []


@pytest.mark.parametrize(
    "piece", ["1 Main ", "Apt 1 ", "1 Main St ", "password=", 'token:"', "://a:", "1:", "eyJaaaaaaaa.", "ssn ", "AB12 "]
)
def test_time_grows_in_step_with_length(piece):
    def cost(length):
        began = time.process_time()
        find("é " + piece * (length // len(piece)), ["US"])
        return time.process_time() - began

    cost(100)
    assert cost(30_000) < 30 * cost(3000) + 0.05


async def values(text, **settings):
    return [(one.kind, one.value) for one in await Finder(Pii(names=False, **settings)).find(text)]


async def test_a_project_adds_patterns_that_stop_at_tokens_and_quotes():
    patterns = {"employee id": r"EMP\S+"}
    assert await values("ask EMPabc", patterns=patterns) == [("EMPLOYEE_ID", "EMPabc")]
    assert await values('["EMP1","<EMPLOYEE_ID_0123456789abcdef>"]', patterns=patterns) == [("EMPLOYEE_ID", "EMP1")]


async def test_an_allowed_value_stays_in_any_spelling_but_part_of_one_does_not():
    text = "(415) 555-2671, HELP@example.com, self-help@example.com"
    allow = ["+1 415 555 2671", "help@example.com"]
    assert await values(text, allow=allow) == [("EMAIL", "self-help@example.com")]


async def test_an_ignored_kind_stays():
    assert await values("203.0.113.7 ada@example.com", ignore="ip") == [("EMAIL", "ada@example.com")]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"patterns": {"A": "("}}, "not a regular expression"),
        ({"patterns": {"A": "a*"}}, "matches an empty text"),
        ({"patterns": {"A": "\bx"}}, "single quotes"),
        ({"patterns": {"A1": "a"}}, "cannot name a kind"),
        ({"ignore": ["IPS"]}, "unknown kind IPS"),
        ({"allow": [" "]}, "blank"),
    ],
)
def test_a_bad_setting_is_refused(settings, message):
    with pytest.raises(ValidationError, match=message):
        Pii(**settings)


_MARKED = st.builds("zq7{}zq7".format, st.text("ab1 ,:[]{}\"'\\\n\u00e9", max_size=6)) | st.integers(917_000, 917_999)
_LISTS = st.recursive(_MARKED | st.sampled_from([True, None, {"port": 1}]), st.lists, max_leaves=6)


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(_LISTS, max_size=4), st.sampled_from([json.dumps, repr, lambda one: json.dumps(json.dumps(one))]))
def test_no_item_under_a_secrets_name_is_left_however_the_list_is_written(items, written):
    text = written({"password": items, "host": "db"})
    for one in reversed(find(text, ())):
        text = text[: one.start] + text[one.end :]
    assert "zq7" not in text and "917" not in text and "db" in text
