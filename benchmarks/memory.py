"""A worker's peak memory with many slow calls open, and under backlogs of two sizes: python -m benchmarks.memory"""

import contextlib
import json
import tempfile
import time
from pathlib import Path

import psutil

from tests.model_server import ModelServer
from tests.pipeline import Pipeline
from towpath.local.stack import LocalStack

MODEL_LATENCY_S = 2
WATCH_S = 45
BACKLOGS = (2000, 10_000, 1_000_000)


def measure(folder, servers, backlog):
    with (
        ModelServer(MODEL_LATENCY_S) as model,
        contextlib.closing(Pipeline(folder, servers, model.url, partitions=4)) as p,
    ):
        for number in range(backlog):
            p.send(f"job{number}", "look", flush=number % 50_000 == 0 or number == backlog - 1)
        worker = psutil.Process(p.start_worker().pid)
        peak_bytes = peak_open = 0
        until = time.monotonic() + WATCH_S
        while time.monotonic() < until and len(p.poll(0.1)) < backlog:
            peak_bytes = max(peak_bytes, worker.memory_info().rss)
            peak_open = max(peak_open, len(model.open_calls))
        answered = sum(result["status"] == "answered" for result in p.received)
        return {
            "backlog": backlog,
            "peak_rss_mb": peak_bytes // 2**20,
            "peak_model_calls": peak_open,
            "answered": answered,
        }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, LocalStack(Path(scratch) / "servers") as stack:
        for size in BACKLOGS:
            print(json.dumps(measure(Path(scratch) / str(size), stack.endpoints, size)), flush=True)
