"""A local embedding model, small by default. Nothing heavy is imported or fetched until the first use."""

import asyncio
import hashlib
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from towpath.connectors.hub import cached_folder, model_file
from towpath.connectors.onnx_runtime import MAX_THREADS, open_session
from towpath.connectors.rounds import Rounds, batches_by_length
from towpath.errors import ProjectError, UnreachableError
from towpath.settings.search import EmbeddingSettings

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray
    from tokenizers import CompiledTokenizer

    Vectors = NDArray[np.float32]

BUILT_IN = EmbeddingSettings(
    model="Xenova/all-MiniLM-L6-v2",
    revision="751bff37182d3f1213fa05d7196b954e230abad9",  # pinned, since stored vectors must match those of queries
    file="onnx/model_quantized.onnx",
)
MARK_TOKENS = 2  # that the tokenizer adds to a text
MAX_BATCH_TOKENS = 1024  # padding included; bounds the runtime's memory
MAX_ROUND_TEXTS = 256  # taken from waiting callers at once, so that the first does not wait for the last
MAX_CHARS_PER_TOKEN = 32  # text past this many for each token of the window is not worth tokenising


class Embedder:
    """For any model but the built-in one, `name` and `dimensions` hold only after `load`."""

    name = f"{BUILT_IN.model}:int8"  # equal for two embedders only if their vectors can be compared
    dimensions = 384
    window_tokens = BUILT_IN.window - MARK_TOKENS
    rounds_at_once = 1

    def __init__(self, settings: EmbeddingSettings | None = None, root: Path = Path()) -> None:
        self._settings, self._root = BUILT_IN, root
        if settings and (settings.model or settings.folder):
            self._settings, self.name, self.dimensions = settings, settings.model or settings.folder, 0
            self.window_tokens = settings.window - MARK_TOKENS
        self._model: _Model | None = None
        self._loading = threading.Lock()
        self._rounds: Rounds[str, Vectors] = Rounds(self._embed, MAX_ROUND_TEXTS, self.rounds_at_once)

    async def load(self) -> None:
        """Fetch and load the model now, so that the first request does not wait for it."""
        await asyncio.to_thread(self._loaded)

    async def close(self) -> None:
        """A local model holds no connection."""

    def count_tokens(self, text: str) -> int:
        """Blocks: call it in a thread."""
        return len(self._loaded().tokenizer.encode(text, add_special_tokens=False, truncation=None))

    async def embed(self, texts: Sequence[str]) -> "Vectors":
        """One row of unit length for each text. Calls that arrive while the model is busy share its next round."""
        return await self._rounds.submit(texts)

    async def _embed(self, texts: Sequence[str]) -> "Vectors":
        return await asyncio.to_thread(lambda: self._loaded().embed(texts))

    def _loaded(self) -> "_Model":
        with self._loading:
            if self._model is None:
                model = _Model(self._settings, self._root)
                if self._settings is not BUILT_IN:
                    self.name, self.dimensions = model.identity(), model.dimensions
                self._model = model
            return self._model


class _Model:
    def __init__(self, settings: EmbeddingSettings, root: Path) -> None:
        from tokenizers import Tokenizer, Truncation

        self._settings = settings
        self._files = vocabulary, weights = (
            _find(settings, root, "tokenizer.json"),
            _find(settings, root, settings.file),
        )
        try:
            tokenizer = Tokenizer.from_file(vocabulary)
            self._session = open_session(weights, MAX_THREADS)
            self._inputs = [given.name for given in self._session.get_inputs()]
            tokenizer.padding, tokenizer.truncation = None, Truncation(settings.window)
            self.tokenizer: CompiledTokenizer = tokenizer.compile()
            # A full window, so that a model which reads less fails now and not at some long chunk.
            trial = self.tokenizer.encode("a " * (1 if settings is BUILT_IN else settings.window)).ids
            self.dimensions = int(self._pooled([trial]).shape[1])
        except Exception as error:  # neither library has a common parent for its errors
            if settings is BUILT_IN:
                raise UnreachableError(
                    f"the cached embedding model is damaged; delete {cached_folder(settings.model)} and try again"
                ) from error
            raise ProjectError(
                f"the embedding model {settings.model or settings.folder} does not run ({type(error).__name__}); check "
                f"that {settings.file} is a whole ONNX text encoder, and that it reads {settings.window} tokens"
            ) from error

    def identity(self) -> str:
        """By content, since a branch or a folder can hold another model tomorrow, or on the next machine."""
        digest = hashlib.sha256()
        for path in self._files:
            with Path(path).open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
        return f"onnx:{digest.hexdigest()[:16]}:{self._settings.pooling}"

    def embed(self, texts: Sequence[str]) -> "Vectors":
        import numpy as np

        most = self._settings.window * MAX_CHARS_PER_TOKEN
        rows = [self.tokenizer.encode(text[:most]).ids or [0] for text in texts]
        vectors = np.empty((len(rows), self.dimensions), np.float32)
        for batch in batches_by_length([len(row) for row in rows], MAX_BATCH_TOKENS):
            pooled = self._pooled([rows[row] for row in batch])
            vectors[batch] = pooled / np.linalg.norm(pooled, axis=1, keepdims=True)
        return vectors

    def _pooled(self, rows: Sequence[list[int]]) -> "Vectors":
        import numpy as np

        width = max(map(len, rows))
        ids = np.array([row + [0] * (width - len(row)) for row in rows], np.int64)
        mask = (np.arange(width) < np.array([[len(row)] for row in rows])).astype(np.int64)
        inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
        states: Vectors = self._session.run(None, {name: inputs[name] for name in self._inputs})[0]
        if states.ndim == 2:  # the model pools for itself
            return states
        if self._settings.pooling == "cls":
            return states[:, 0]
        sums: Vectors = np.einsum("btd,bt->bd", states, mask.astype(np.float32))
        return sums


def _find(settings: EmbeddingSettings, root: Path, file: str) -> str:
    model = root / Path(settings.folder).expanduser() if settings.folder else settings.model
    return str(model_file(model, file, settings.revision))
