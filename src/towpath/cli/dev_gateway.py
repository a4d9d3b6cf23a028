"""The gateway of `towpath dev`. Until somebody connects, it is only a listening socket."""

import asyncio
import select
import time
from concurrent.futures import Future, ThreadPoolExecutor

from towpath.cli import reach
from towpath.cli.gateway import serve_project
from towpath.errors import TowpathError
from towpath.gateway.listening import listen, url_of
from towpath.local.endpoints import Endpoints
from towpath.project import Project
from towpath.service import api_keys
from towpath.service.callers import ROLES, Caller


class GatewayOnDemand:
    """Its key has every role, is stored nowhere but in endpoints.json, and ends with the process."""

    def __init__(self, project: Project, endpoints: Endpoints) -> None:
        self._project, self._endpoints = project, endpoints
        self._listener = listen()
        self.url, self.key = url_of(self._listener), api_keys.new_secret()
        self._thread = ThreadPoolExecutor(1, "gateway")
        self._serving: Future[None] | None = None
        self._stop: Future[None] = Future()

    def attend(self, seconds: float) -> None:
        """Pass the time, and start the gateway if it is wanted. Its fault is raised here."""
        if self._serving is None:
            has_own_work = self._project.settings.webhooks.endpoints or self._project.settings.channels
            if has_own_work or select.select([self._listener], [], [], seconds)[0]:
                self._serving = self._thread.submit(lambda: reach.run(self._serve()))
        elif self._serving.done():
            self._serving.result()
            raise TowpathError("the gateway stopped; its message is above")
        else:
            time.sleep(seconds)

    def switch_to(self, project: Project) -> None:
        """The address and key stay, and whoever connects meanwhile waits."""
        self._stop.set_result(None)
        if self._serving:
            self._serving.result()
        self._project, self._serving, self._stop = project, None, Future()

    def close(self) -> None:
        if not self._stop.done():
            self._stop.set_result(None)
        self._thread.shutdown()
        self._listener.close()

    async def _serve(self) -> None:
        project, stop = self._project, asyncio.Event()
        asyncio.wrap_future(self._stop).add_done_callback(lambda _: stop.set())
        cluster = reach.cluster_at(project.settings, project.root, self._endpoints)
        topic, sources = f"{project.settings.prefix}.requests", project.settings.all_sources
        tenant = next((one.tenant for one in sources.values() if one.topic == topic), None) or sources["default"].tenant
        own_keys = {self.key: Caller("dev", tenant, frozenset(ROLES))}
        with self._listener.dup() as listener:  # a server closes its socket when it stops
            await serve_project(project, cluster, listener, stop, own_keys)
