from datetime import UTC, date, datetime

import pytest
from pydantic import ValidationError

from towpath.settings.sources import Source

MIDNIGHT = datetime(2026, 3, 1, tzinfo=UTC)


@pytest.mark.parametrize("written", [date(2026, 3, 1), "2026-03-01", "2026-03-01T01:00+01:00", MIDNIGHT])
def test_from_takes_a_date_or_a_time_with_its_zone(written):
    assert Source.model_validate({"topic": "t", "from": written}).start == MIDNIGHT


@pytest.mark.parametrize(
    ("key", "value", "remedy"),
    [
        ("from", "2026-03-01 09:00", "2026-03-01T09:00:00Z"),
        ("from", datetime(2026, 3, 1, 9), "no zone"),
        ("from", "01/03/2026", "a date such as"),
        ("from", 20260301, "a date such as"),
        ("template", "Order {{ order.id", "never closed"),
        ("template", "Order {order.id}", "placeholder"),
        ("template", "Order {{ }}", "not a JMESPath"),
        ("template", "{{ order..id }}", "not a JMESPath"),
        ("filter", "total > 100", "numbers as `100`"),
        ("filter", 'status == "paid"', "write 'paid'"),
        ("filter", "a && items[?gift == true]", "write `true`"),
        ("id", "open('file')", "no function open"),
        ("conversation", "header()", "takes 1"),
        ("metadata", {"n": "length(a, b)"}, "takes 1"),
    ],
)
def test_a_mistake_is_refused_at_load_under_its_key(key, value, remedy):
    with pytest.raises(ValidationError) as raised:
        Source.model_validate({"topic": "t", key: value})
    (error,) = raised.value.errors()
    assert error["loc"][0] == key
    assert remedy in error["msg"]


@pytest.mark.parametrize("filter", ["paid == @.total", "not_null(a, b, c)", "items[1:3]", "a.b < c.d"])
def test_sound_expressions_load(filter):
    assert Source(topic="t", filter=filter).filter == filter
