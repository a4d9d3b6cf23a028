"""What the Faust runner acknowledges, with steps that a test scripts."""

import asyncio
import uuid
from types import SimpleNamespace
from unittest import mock

import pytest

from tests.pipeline import eventually
from towpath.errors import TowpathError
from towpath.settings.project import Settings
from towpath.streams.faust_runner import FaustRunner
from towpath.streams.worker import Worker
from towpath.topology.topics import Topology


class ScriptedWorker(Worker):
    """It never calls itself broken, so only the runner stands between a failed step and the commit."""

    def __init__(self, step):
        settings = Settings(prefix=f"t{uuid.uuid4().hex[:8]}")
        services = SimpleNamespace(
            project=SimpleNamespace(settings=settings),
            topology=Topology(settings),
            journal=SimpleNamespace(release=lambda: asyncio.sleep(0)),
        )
        self.topic = f"{settings.prefix}.infer"
        with mock.patch("towpath.streams.worker.Steps"):
            super().__init__(services, ["infer"])
        self.taken = []
        self._step = step

    def take(self, stage, record):
        self.taken.append(asyncio.create_task(self._step(record)))
        return self.taken[-1]


@pytest.mark.parametrize("fault", [RuntimeError, asyncio.CancelledError])
async def test_a_step_that_raises_or_is_cancelled_is_never_acknowledged(broker, fault):
    async def step(record):
        if record.offset == 5:
            raise fault

    worker, stop = ScriptedWorker(step), asyncio.Event()
    broker.fill(broker.create(name=worker.topic), range(12))
    running = asyncio.create_task(FaustRunner(worker, broker.config(), {}).run(stop))
    await asyncio.to_thread(eventually, lambda: sum(task.done() for task in worker.taken) == 12)
    stop.set()
    await running
    assert broker.committed(worker.topic, worker.topic) == [5]


async def test_a_fault_in_the_agent_stops_the_worker_instead_of_stranding_its_batch(broker):
    worker = ScriptedWorker(None)  # taking any record fails
    broker.fill(broker.create(name=worker.topic), range(12))
    with pytest.raises(TowpathError, match=r"the worker stopped.*TypeError"):
        await asyncio.wait_for(FaustRunner(worker, broker.config(), {}).run(asyncio.Event()), 30)
    assert broker.committed(worker.topic, worker.topic) == [0]
