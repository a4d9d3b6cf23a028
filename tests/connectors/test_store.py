import asyncio

import fakeredis
import pytest

from towpath.connectors.store import Store
from towpath.errors import ProjectError, UnreachableError

pytestmark = pytest.mark.timeout(5)


@pytest.mark.parametrize("query", ["ssl=true", "ssl_cert_reqs=none", "db=first"])
def test_an_option_that_the_client_refuses_is_reported_before_any_call(query):
    with pytest.raises(ProjectError, match=r"`redis` in towpath\.yaml"):
        Store.at(f"redis://127.0.0.1?{query}", "t")


async def test_half_a_character_does_not_hold_up_the_calls_that_share_its_round_trip():
    store = Store(fakeredis.FakeAsyncRedis(protocol=2), "t")
    assert await asyncio.gather(store.command("GET", "\udcff"), store.command("PING")) == [None, b"PONG"]


async def test_no_fault_of_a_round_trip_leaves_a_caller_waiting():
    class Broken(Store):
        async def _exchange(self, commands):
            raise LookupError

    with pytest.raises(UnreachableError, match="LookupError"):
        await Broken(fakeredis.FakeAsyncRedis(protocol=2), "t").command("PING")
