import pytest

from tests.pipeline import Pipeline
from tests.transport.groups import Broker, Member
from tests.transport.secured import Secured


@pytest.fixture(scope="session")
def broker(servers):
    return Broker(servers.kafka)


@pytest.fixture
def member(broker):
    made = []

    def make(topic, holds=lambda record: False, **options):
        made.append(Member(broker, topic, holds, **options))
        return made[-1]

    yield make
    for one in made:
        one.leave()


@pytest.fixture(scope="package")
def secured(tmp_path_factory):
    """Servers of this package's own, which a test may also stop, if it starts them again."""
    with Secured(tmp_path_factory.mktemp("secured")).running() as servers:
        yield servers


@pytest.fixture
def secured_pipeline(secured, model, tmp_path):
    made = []

    def make(**options):
        made.append(Pipeline(tmp_path / f"project{len(made)}", secured.stack.endpoints, model.url, **options))
        return made[-1]

    yield make
    for one in made:
        one.close()
