"""A BERT-family classifier of texts, of pairs or of tokens. ONNX Runtime runs it, so it needs no PyTorch.

Everything here blocks: call it on a thread.
"""

import contextlib
import functools
import hashlib
import json
import tempfile
import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from towpath.connectors.hub import cached_folder, model_file, own_cache
from towpath.connectors.onnx_runtime import MAX_THREADS, open_session
from towpath.connectors.rounds import batches_by_length
from towpath.errors import ProjectError, TowpathError

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray
    from tokenizers import Tokenizer

    Logits = NDArray[np.float32]

FAMILIES = "BERT, DistilBERT, RoBERTa, XLM-RoBERTa or DeBERTa-v3"
FORMAT = 3  # of a converted model in the cache
LONGEST_WINDOW = 512  # tokens, of any caller
GRAPH_FILE = "model.onnx"
MAX_BATCH_TOKENS = 128  # padding included; more saves no CPU, and leaves other cores idle

# With any other value, the graph would not compute what the model was trained to.
_USUAL = {
    "hidden_act": "gelu",
    "activation": "gelu",
    "pooler_hidden_act": "gelu",
    "position_embedding_type": "absolute",
    "conv_kernel_size": 0,
    "max_relative_positions": -1,
}
_DEBERTA_V3 = {"relative_attention": True, "share_att_key": True, "position_biased_input": False}

_loading = threading.Lock()


def encoder(model: str | Path, revision: str | None = None) -> "Encoder":
    """Loaded once for the whole process. `model` is a folder, or as text a name on Hugging Face."""
    with _loading:
        return _loaded(model, revision)


class _Row(NamedTuple):
    ids: Sequence[int]
    sides: Sequence[int]
    wanted: Sequence[int]


class Encoder:
    def __init__(self, model: str | Path, revision: str | None) -> None:
        config = json.loads(model_file(model, "config.json", revision).read_bytes())
        if not _is_runnable(config):
            remedy = f"choose a plain {FAMILIES} that reads {LONGEST_WINDOW} tokens"
            raise ProjectError(f"the model {model} is of a kind that cannot be run; {remedy}")
        self.labels: list[str] = [label for _, label in sorted((int(n), v) for n, v in config["id2label"].items())]
        tokenizer = _tokenizer(model, revision)
        tokenizer.padding = tokenizer.truncation = None
        self.tokenizer = tokenizer.compile()
        folder = _converted(model_file(model, "model.safetensors", revision), config)
        try:
            self._session = open_session(folder / GRAPH_FILE, threads=1)
        except Exception as error:  # ONNX Runtime's errors have no common parent
            raise ProjectError(f"the 8-bit copy of the model {model} does not load; delete {folder}") from error
        self._model, self._outputs = model, [output.name for output in self._session.get_outputs()]
        # Batches run side by side, each on one thread. To share a batch among threads would cost more CPU in all.
        self._threads = ThreadPoolExecutor(MAX_THREADS, "towpath-encoder")

    def classify(self, inputs: Sequence[str | tuple[str, str]], window: int) -> "Logits":
        """A row of logits for each text or pair, cut to `window` tokens. Of a pair, the longer side gives way."""
        import numpy as np
        from tokenizers import Truncation

        if "of_texts" not in self._outputs:
            raise ProjectError(f"the model {self._model} labels words, not texts; choose a sequence classifier")
        encoded = [self.tokenizer.encode(one, truncation=Truncation(window)) for one in inputs]
        logits = self._logits("of_texts", [_Row(one.ids, one.type_ids, [0]) for one in encoded])
        return np.array(logits, np.float32).reshape(len(inputs), len(self.labels))

    def tag(self, rows: Sequence[tuple[Sequence[int], Sequence[int]]]) -> list["Logits"]:
        """Each row is token ids, and the places of those to be tagged. It gets a row of logits for each place."""
        return self._logits("of_tokens", [_Row(ids, [0] * len(ids), wanted) for ids, wanted in rows])

    def _logits(self, output: str, rows: Sequence[_Row]) -> list["Logits"]:
        import numpy as np

        def run(batch: list[int]) -> dict[int, "Logits"]:
            (computed,) = self._session.run([output], _inputs([rows[at] for at in batch]))
            return dict(zip(batch, np.split(computed, np.cumsum([len(rows[at].wanted) for at in batch])), strict=False))

        batches = list(batches_by_length([len(row.ids) for row in rows], MAX_BATCH_TOKENS))
        done = self._threads.map(run, batches) if batches[1:] else map(run, batches)
        logits = {at: row for some in done for at, row in some.items()}
        return [logits[at] for at in range(len(rows))]


def _is_runnable(config: Mapping[str, Any]) -> bool:
    if config.get("max_position_embeddings", 0) < LONGEST_WINDOW:
        return False
    if any(config.get(key, usual) != usual for key, usual in _USUAL.items()):
        return False
    if config.get("model_type") == "deberta-v2":
        has_both_terms = all(term in config.get("pos_att_type", ()) for term in ("c2p", "p2c"))
        return has_both_terms and all(config.get(key) == value for key, value in _DEBERTA_V3.items())
    return config.get("model_type") in ("bert", "distilbert", "roberta", "xlm-roberta")


def _inputs(rows: Sequence[_Row]) -> dict[str, "NDArray[np.int32]"]:
    """As `encoder_graph.INPUTS` describes them."""
    import numpy as np

    lengths = np.array([len(row.ids) for row in rows])
    starts, filled = lengths.cumsum() - lengths, np.arange(lengths.max()) < lengths[:, None]
    inputs = {
        "ids": np.concatenate([row.ids for row in rows]),
        "places": filled.nonzero()[1],
        "sides": np.concatenate([row.sides for row in rows]),
        "rows": (starts[:, None] + np.arange(lengths.max())) * filled,
        "filled": filled,
        "cells": np.flatnonzero(filled),
        "wanted": np.array([start + at for start, row in zip(starts, rows, strict=True) for at in row.wanted]),
    }
    return {name: value.astype(np.int32) for name, value in inputs.items()}


@functools.cache
def _loaded(model: str | Path, revision: str | None) -> Encoder:
    try:
        return Encoder(model, revision)
    except TowpathError:
        raise
    except Exception as error:  # three libraries' errors have no common parent
        download = f"; if its download was damaged, delete {cached_folder(model)}" if isinstance(model, str) else ""
        raise ProjectError(
            f"the model {model} does not load ({type(error).__name__}); check that it is a whole classifier, and "
            f"that {own_cache()} can be written{download}"
        ) from error


def _tokenizer(model: str | Path, revision: str | None) -> "Tokenizer":
    from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors

    try:
        return Tokenizer.from_file(str(model_file(model, "tokenizer.json", revision)))
    except TowpathError as missing:
        try:  # the first BERT models came with only a list of words
            words = model_file(model, "vocab.txt", revision).read_text(encoding="utf-8").rstrip("\n").split("\n")
        except TowpathError:
            raise missing from None
    options = json.loads(model_file(model, "tokenizer_config.json", revision).read_bytes())
    ids = {word: id for id, word in enumerate(words)}
    tokenizer = Tokenizer(models.WordPiece(ids))
    tokenizer.normalizer = normalizers.BertNormalizer(lowercase=options.get("do_lower_case", True))
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    single: list[dict[str, Any]] = [{"ids": [ids["[CLS]"]]}, {"seq": "A"}, {"ids": [ids["[SEP]"]]}]
    second: list[dict[str, Any]] = [{"seq": "B", "type_id": 1}, {"ids": [ids["[SEP]"]], "type_id": 1}]
    tokenizer.post_processor = processors.TemplateProcessing(single, single + second)
    return tokenizer


def _converted(checkpoint: Path, config: Mapping[str, Any]) -> Path:
    stat = checkpoint.stat()
    name = hashlib.sha256(f"{FORMAT} {checkpoint.resolve()} {stat.st_size} {stat.st_mtime_ns}".encode()).hexdigest()
    folder = own_cache() / "encoders" / name[:24]
    if not folder.exists():
        from towpath.connectors.encoder_graph import convert

        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as drafts:
            (draft := Path(drafts) / "model").mkdir()
            convert(checkpoint, config, draft / GRAPH_FILE)
            with contextlib.suppress(OSError):  # another process was first
                draft.rename(folder)
    return folder
