"""ONNX Runtime on the CPU, with its telemetry off."""

import os
from pathlib import Path
from typing import Any

MAX_THREADS = min(4, os.cpu_count() or 1)  # that one call keeps busy


def open_session(model: str | Path, threads: int) -> Any:
    # It starts its uploader as it is imported, before its own switch can be called.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime  # type: ignore[import-untyped]

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.log_severity_level = 4  # its errors come as exceptions too
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
