"""A PDF's text as Markdown.

PDFium runs in a process of its own. It is native code with no bound on what a stream unpacks to, and it is not
thread-safe; this way a file that exhausts or crashes it costs that file only.
"""

import json
import subprocess
import sys
from pathlib import Path

from towpath.harness.knowledge.formats.reading import Content, FormatError

MAX_PAGES = 2000
MAX_MEMORY_BYTES = 1_000_000_000
MAX_READING_S = 120


def read_pdf(path: Path, timeout_s: float = MAX_READING_S) -> Content:
    command = [sys.executable, "-P", "-m", f"{__package__}.pdf_pages"]
    try:
        with path.open("rb") as file:
            reader = subprocess.run(command, stdin=file, capture_output=True, timeout=timeout_s, check=False)
    except subprocess.TimeoutExpired:
        raise FormatError(f"it took over {timeout_s:g} s to read; split it, or export it again") from None
    if reader.returncode:
        raise FormatError(
            f"the PDF reader stopped, as it does if a file unpacks to over {MAX_MEMORY_BYTES // 10**9} GB; "
            "split it, or export it again"
        )
    result = json.loads(reader.stdout)
    if "cause" in result:
        raise FormatError(result["cause"])
    return Content(result["text"])
