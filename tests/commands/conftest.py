import pytest

from tests.model_server import ModelServer
from tests.pipeline import TOOLS, Pipeline


@pytest.fixture(scope="package")
def shared(servers, tmp_path_factory):
    """One project and worker for many tests, each of which uses ids of its own. `shared.model` is its model."""
    with ModelServer() as model:
        tools = f'{TOOLS}\nprint("tools.py was imported")\n'
        project = Pipeline(tmp_path_factory.mktemp("shared"), servers, model.url, tools=tools)
        project.model = model
        try:
            project.start_worker()
            yield project
        finally:
            project.close()
