"""A cross-encoder, which reads a question and a passage together. CTranslate2 runs it, so it needs no PyTorch."""

import asyncio
import importlib.util
import logging
import os
import tempfile
import threading
from collections.abc import Sequence
from typing import Any

from towpath.errors import ProjectError, UnreachableError

REPOSITORY = "cross-encoder/ms-marco-MiniLM-L6-v2"
REVISION = "233902d25c440f23af6f7d6e94d2946bac0bee0a"  # pinned, since its shape is written below
LAYERS, HEADS, NORM_EPSILON = 6, 12, 1e-12
WINDOW_TOKENS = 384  # a whole chunk and a long question; the longer of the two gives way
BATCH_PAIRS = 4  # few, since each is padded to the longest
MAX_THREADS = 4


class Reranker:
    def __init__(self) -> None:
        self._model: _Model | None = None
        self._loading = threading.Lock()
        self._turn = asyncio.Lock()  # callers wait here, and not in the threads that other stages need

    async def load(self) -> None:
        await asyncio.to_thread(self._loaded)

    async def score(self, question: str, passages: Sequence[str]) -> list[float]:
        """A logit for each passage: the higher, the likelier that it answers."""
        async with self._turn:
            return await asyncio.to_thread(lambda: self._loaded().score(question, passages))

    def _loaded(self) -> "_Model":
        with self._loading:
            self._model = self._model or _Model()
            return self._model


class _Model:
    def __init__(self) -> None:
        if not all(map(importlib.util.find_spec, ("ctranslate2", "safetensors"))):
            raise ProjectError("reranking needs packages that are not installed; run `pip install 'towpath[rerank]'`")
        import ctranslate2  # type: ignore[import-untyped]
        from safetensors.numpy import load_file
        from tokenizers import Tokenizer, Truncation

        vocabulary, checkpoint = _fetch("tokenizer.json"), _fetch("model.safetensors")
        try:
            tokenizer, weights = Tokenizer.from_file(vocabulary), load_file(checkpoint)
        except Exception as error:  # the two libraries' errors have no common parent
            raise UnreachableError(
                f"the cached reranking model is damaged; run `hf cache rm model/{REPOSITORY}` and try again"
            ) from error
        tokenizer.padding, tokenizer.truncation = None, Truncation(WINDOW_TOKENS)
        self._tokenizer = tokenizer.compile()
        self._head, self._bias = weights["classifier.weight"][0], weights["classifier.bias"][0]
        # Converting takes a second or two, which is less trouble than a second cache to keep sound.
        with tempfile.TemporaryDirectory(prefix="towpath-reranker-") as folder:
            _converted(weights).save(folder)
            self._encoder = ctranslate2.Encoder(folder, intra_threads=min(MAX_THREADS, os.cpu_count() or 1))

    def score(self, question: str, passages: Sequence[str]) -> list[float]:
        import numpy as np

        pairs = [self._tokenizer.encode((question, passage)) for passage in passages]
        by_length = sorted(range(len(pairs)), key=lambda at: len(pairs[at]))
        scores = np.zeros(len(pairs))
        for start in range(0, len(pairs), BATCH_PAIRS):
            batch = by_length[start : start + BATCH_PAIRS]
            ids, sides = [pairs[at].ids for at in batch], [pairs[at].type_ids for at in batch]
            pooled = self._encoder.forward_batch(ids, token_type_ids=sides).pooler_output
            scores[batch] = np.asarray(pooled) @ self._head + self._bias
        return [float(score) for score in scores]


def _converted(weights: dict[str, Any]) -> Any:
    """BERT's weights in CTranslate2's layout, as 8-bit integers. Its own converter would load them with PyTorch."""
    import numpy as np
    from ctranslate2 import specs

    def linear(target: Any, *names: str) -> None:
        target.weight = np.concatenate([weights[f"bert.{name}.weight"] for name in names])
        target.bias = np.concatenate([weights[f"bert.{name}.bias"] for name in names])

    def norm(target: Any, name: str) -> None:
        target.gamma, target.beta = weights[f"bert.{name}.LayerNorm.weight"], weights[f"bert.{name}.LayerNorm.bias"]

    encoder = specs.TransformerEncoderSpec(
        LAYERS,
        HEADS,
        pre_norm=False,
        activation=specs.Activation.GELU,
        layernorm_embedding=True,
        num_source_embeddings=2,
        embeddings_merge=specs.EmbeddingsMerge.ADD,
    )
    words, sides, places = (
        weights[f"bert.embeddings.{of}_embeddings.weight"] for of in ("word", "token_type", "position")
    )
    encoder.scale_embeddings = False
    encoder.embeddings[0].weight, encoder.embeddings[1].weight = words, sides
    encoder.position_encodings.encodings = places
    norm(encoder.layernorm_embedding, "embeddings")
    for number, layer in enumerate(encoder.layer):
        at, attention = f"encoder.layer.{number}", layer.self_attention
        linear(attention.linear[0], *(f"{at}.attention.self.{part}" for part in ("query", "key", "value")))
        linear(attention.linear[1], f"{at}.attention.output.dense")
        norm(attention.layer_norm, f"{at}.attention.output")
        linear(layer.ffn.linear_0, f"{at}.intermediate.dense")
        linear(layer.ffn.linear_1, f"{at}.output.dense")
        norm(layer.ffn.layer_norm, f"{at}.output")
    model = specs.TransformerEncoderModelSpec(encoder, pooling_layer=True)
    linear(model.pooler_dense, "pooler.dense")
    model.config.layer_norm_epsilon = NORM_EPSILON
    model.register_vocabulary([str(number) for number in range(len(words))])  # it is given ids, never words
    model.config.unk_token = "0"
    model.validate()
    model.optimize(quantization="int8")
    return model


def _fetch(file: str) -> str:
    """Only a file that is not in the Hugging Face cache causes a request."""
    from huggingface_hub import constants, hf_hub_download, try_to_load_from_cache

    constants.HF_HUB_DISABLE_TELEMETRY = True
    if isinstance(cached := try_to_load_from_cache(REPOSITORY, file, revision=REVISION), str):
        return cached
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    try:
        return hf_hub_download(REPOSITORY, file, revision=REVISION)
    except Exception as error:  # the hub's, its HTTP client's or the disk's
        raise UnreachableError(
            f"the reranking model {REPOSITORY} could not be downloaded ({type(error).__name__}); check the network "
            "and the disk, or set `retrieval: {rerank: false}`"
        ) from error
