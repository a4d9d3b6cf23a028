"""The application, and the list of what it serves."""

import contextlib
from collections.abc import AsyncIterator, Mapping
from importlib.metadata import version

from fastapi import APIRouter, FastAPI

from towpath.backend import Backend
from towpath.gateway import errors
from towpath.gateway.a2a import routes as a2a
from towpath.gateway.chat import routes as chat
from towpath.gateway.console import routes as console
from towpath.gateway.credentials import Credentials
from towpath.gateway.door import Door
from towpath.gateway.routes import dead_letters, health, knowledge, overview, pauses, reviews, runs
from towpath.gateway.webhooks.starting import add_deliveries
from towpath.project import Project
from towpath.service.callers import Caller
from towpath.service.desk import Desk

# A path needs a credential unless `door.OPEN` has it. A router's own `lifespan` runs inside the app's.
ROUTERS: list[APIRouter] = [
    runs.router,
    reviews.router,
    dead_letters.router,
    pauses.router,
    knowledge.router,
    overview.router,
    chat.router,
    health.router,
    console.router,
    a2a.router,
]


def create_app(project: Project, backend: Backend, own_keys: Mapping[str, Caller] = {}) -> FastAPI:
    """`own_keys` are secrets that this process alone accepts. The `Desk` is at `app.state.desk`."""
    desk, credentials = Desk(project, backend), Credentials(backend, own_keys)

    @contextlib.asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        async with contextlib.AsyncExitStack() as running:
            running.push_async_callback(desk.close)
            for delivery in deliveries:
                await running.enter_async_context(delivery)
            yield

    app = FastAPI(
        title="Towpath",
        version=version("towpath"),
        docs_url=None,  # both pages load their scripts from elsewhere
        redoc_url=None,
        telemetry={"logs": False, "auto_configure": False},  # its logs would quote what was sent
        lifespan=lifespan,
        exception_handlers=errors.HANDLERS,
        responses=errors.DOCUMENTED,
    )
    app.state.desk, app.state.credentials = desk, credentials
    app.add_middleware(Door, credentials=credentials, settings=project.settings.gateway)
    deliveries = add_deliveries(app, desk)
    for router in ROUTERS:
        app.include_router(router)
    return app
