"""A small local embedding model. Nothing heavy is imported or fetched until the first use."""

import asyncio
import logging
import os
import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from towpath.errors import UnreachableError

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray
    from tokenizers import CompiledTokenizer

    Vectors = NDArray[np.float32]

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"  # pinned, since stored vectors must match those of queries
WINDOW_TOKENS = 256  # with the two marks that the tokenizer adds
MAX_BATCH_TOKENS = 1024  # padding included; bounds the runtime's memory
MAX_ROUND_TEXTS = 256  # taken from waiting callers at once, so that the first does not wait for the last
MAX_TEXT_CHARS = 8000  # far past the window; the rest is not worth tokenising
MAX_THREADS = 4


class Embedder:
    name = f"{REPOSITORY}:int8"
    dimensions = 384
    window_tokens = WINDOW_TOKENS - 2

    def __init__(self) -> None:
        self._model: _Model | None = None
        self._loading = threading.Lock()
        self._waiting: list[tuple[Sequence[str], asyncio.Future[Vectors]]] = []
        self._runner: asyncio.Task[None] | None = None

    async def load(self) -> None:
        """Fetch and load the model now, so that the first request does not wait for it."""
        await asyncio.to_thread(self._loaded)

    def count_tokens(self, text: str) -> int:
        """Blocks: call it in a thread."""
        return len(self._loaded().tokenizer.encode(text, add_special_tokens=False, truncation=None))

    async def embed(self, texts: Sequence[str]) -> "Vectors":
        """One row of unit length for each text. Calls that arrive while the model is busy share its next round."""
        reply: asyncio.Future[Vectors] = asyncio.get_running_loop().create_future()
        self._waiting.append((texts, reply))
        if self._runner is None or self._runner.done():
            self._runner = asyncio.create_task(self._run())
        return await reply

    async def _run(self) -> None:
        while self._waiting:
            texts: list[str] = []
            replies = []
            while self._waiting and len(texts) < MAX_ROUND_TEXTS:
                asked, reply = self._waiting.pop(0)
                replies.append((reply, slice(len(texts), len(texts) + len(asked))))
                texts += asked
            try:
                vectors = await asyncio.to_thread(self._embed, texts)
            except Exception as error:
                for reply, _ in replies:
                    if not reply.done():
                        reply.set_exception(error)
            else:
                for reply, rows in replies:
                    if not reply.done():
                        reply.set_result(vectors[rows])

    def _embed(self, texts: Sequence[str]) -> "Vectors":
        return self._loaded().embed(texts)

    def _loaded(self) -> "_Model":
        with self._loading:
            self._model = self._model or _Model()
            return self._model


class _Model:
    def __init__(self) -> None:
        # ONNX Runtime starts its uploader as it is imported, before its own switch can be called.
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        import onnxruntime  # type: ignore[import-untyped]
        from tokenizers import Tokenizer, Truncation

        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = min(MAX_THREADS, os.cpu_count() or 1)
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        options.log_severity_level = 3
        vocabulary, weights = _fetch("tokenizer.json"), _fetch("onnx/model_quantized.onnx")
        try:
            tokenizer = Tokenizer.from_file(vocabulary)
            self._session: Any = onnxruntime.InferenceSession(weights, options, providers=["CPUExecutionProvider"])
        except Exception as error:  # neither library has a common parent for its errors
            raise UnreachableError(
                f"the cached embedding model is damaged; run `hf cache rm model/{REPOSITORY}` and try again"
            ) from error
        tokenizer.padding, tokenizer.truncation = None, Truncation(WINDOW_TOKENS)
        self.tokenizer: CompiledTokenizer = tokenizer.compile()

    def embed(self, texts: Sequence[str]) -> "Vectors":
        import numpy as np

        rows = [self.tokenizer.encode(text[:MAX_TEXT_CHARS]).ids for text in texts]
        vectors = np.empty((len(rows), Embedder.dimensions), np.float32)
        longest_first = sorted(range(len(rows)), key=lambda row: -len(rows[row]))  # like lengths waste less padding
        while longest_first:
            width = len(rows[longest_first[0]])
            size = MAX_BATCH_TOKENS // width
            batch, longest_first = longest_first[:size], longest_first[size:]
            ids = np.array([rows[row] + [0] * (width - len(rows[row])) for row in batch], np.int64)
            mask = (np.arange(width) < np.array([[len(rows[row])] for row in batch])).astype(np.int64)
            inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
            sums = np.einsum("btd,bt->bd", self._session.run(None, inputs)[0], mask.astype(np.float32))
            vectors[batch] = sums / np.linalg.norm(sums, axis=1, keepdims=True)
        return vectors


def _fetch(file: str) -> str:
    """The file's path in the Hugging Face cache. Only a file that is not there yet causes a request."""
    from huggingface_hub import constants, hf_hub_download, try_to_load_from_cache

    constants.HF_HUB_DISABLE_TELEMETRY = True
    cached = try_to_load_from_cache(REPOSITORY, file, revision=REVISION)
    if isinstance(cached, str):
        return cached
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)  # it warns at every retry; its progress bar stays
    try:
        return hf_hub_download(REPOSITORY, file, revision=REVISION)
    except Exception as error:  # the hub's, its HTTP client's or the disk's
        raise UnreachableError(
            f"the embedding model {REPOSITORY} could not be downloaded ({type(error).__name__}); check the network "
            "and the disk, set HF_ENDPOINT to a mirror, or set HF_HOME to a cache that holds it"
        ) from error
