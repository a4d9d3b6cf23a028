"""A BERT-family checkpoint as an 8-bit ONNX graph. The usual exporters would need PyTorch.

A batch's tokens lie end to end, and only attention sees them padded into rows. The last layer is finished only for the
tokens that are `wanted`.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from onnx import TensorProto
from safetensors.numpy import load_file

from towpath.connectors.encoder_distances import Distances
from towpath.connectors.onnx_nodes import MICROSOFT, Floats, Nodes

INPUTS = {
    "ids": ["tokens"],
    "places": ["tokens"],
    "sides": ["tokens"],
    "rows": ["rows", "width"],  # the token in each cell
    "filled": ["rows", "width"],  # 0 for a cell that is padding
    "cells": ["tokens"],  # the cell of each token
    "wanted": ["wanted"],
}

_BERTS_NAMES = {
    "transformer.layer": "encoder.layer",
    "attention.q_lin": "attention.self.query",
    "attention.k_lin": "attention.self.key",
    "attention.v_lin": "attention.self.value",
    "attention.out_lin": "attention.output.dense",
    "sa_layer_norm": "attention.output.LayerNorm",
    "ffn.lin1": "intermediate.dense",
    "ffn.lin2": "output.dense",
    "output_layer_norm": "output.LayerNorm",
    "LayerNorm.gamma": "LayerNorm.weight",
    "LayerNorm.beta": "LayerNorm.bias",
    "query_proj": "query",
    "key_proj": "key",
    "value_proj": "value",
    "pre_classifier": "pooler.dense",
    "classifier.dense": "pooler.dense",
    "classifier.out_proj": "classifier",
}
_PARTS = "weight", "bias"
_POOLED_WITH = {"distilbert": "Relu", "deberta-v2": "Gelu"}


def convert(checkpoint: Path, config: Mapping[str, Any], file: Path) -> None:
    """The graph's outputs are the logits `of_tokens` and, where it has a layer for them, `of_texts`."""
    weights = {_as_in_bert(name): np.asarray(array, np.float32) for name, array in load_file(checkpoint).items()}
    node = Nodes()
    outputs = _Encoder(node, weights, config).logits()
    node.save(file, {name: (TensorProto.INT32, axes) for name, axes in INPUTS.items()}, outputs)


def _as_in_bert(name: str) -> str:
    family, _, rest = name.partition(".")
    name = rest if family.endswith(("bert", "berta")) else name
    for theirs, berts in _BERTS_NAMES.items():
        name = name.replace(theirs, berts)
    return name


class _Encoder:
    def __init__(self, node: Nodes, weights: Mapping[str, Floats], config: Mapping[str, Any]) -> None:
        self._node, self._weights, self._config = node, weights, config
        self._distances = Distances(node, weights, config) if config["model_type"] == "deberta-v2" else None

    def logits(self) -> dict[str, str]:
        states, layers = self._embedded(), self._config.get("num_hidden_layers") or self._config["n_layers"]
        for number in range(layers):
            states = self._layer(f"encoder.layer.{number}", states, is_last=number == layers - 1)
        outputs = {"of_tokens": self._exact("classifier", states)}
        if "pooler.dense.weight" in self._weights:
            activation = _POOLED_WITH.get(self._config["model_type"], "Tanh")
            outputs["of_texts"] = self._exact("classifier", self._node(activation, self._exact("pooler.dense", states)))
        return outputs

    def _embedded(self) -> str:
        node, words = self._node, self._weights["embeddings.word_embeddings.weight"]
        states = node("Cast", node("Gather", words.astype(np.float16), "ids"), to=TensorProto.FLOAT)
        if (sides := self._weights.get("embeddings.token_type_embeddings.weight")) is not None:
            states = node("Add", states, node("Gather", np.resize(sides, (2, words.shape[1])), "sides"))
        if not self._distances:
            # RoBERTa counts places from after its padding id.
            first = self._config["pad_token_id"] + 1 if "roberta" in self._config["model_type"] else 0
            places = self._weights["embeddings.position_embeddings.weight"][first:]
            states = node("Add", states, node("Gather", places, "places"))
        return self._norm("embeddings", states)

    def _layer(self, at: str, states: str, *, is_last: bool) -> str:
        node, cells = self._node, "cells"
        mixed = node("Flatten", self._attention(f"{at}.attention.self", states), axis=2)
        if is_last:
            states, cells = node("Gather", states, "wanted"), node("Gather", cells, "wanted")
        attended = self._linear(node("Gather", mixed, cells), f"{at}.attention.output.dense")
        states = self._norm(f"{at}.attention.output", node("Add", attended, states))
        wide = node("Gelu", self._linear(states, f"{at}.intermediate.dense"))
        return self._norm(f"{at}.output", node("Add", self._linear(wide, f"{at}.output.dense"), states))

    def _attention(self, at: str, states: str) -> str:
        node, distances = self._node, self._distances
        joined = self._linear(states, f"{at}.query", f"{at}.key", f"{at}.value")
        queries, keys, values = node.thirds(node("Gather", joined, "rows"))
        bias, scale = (distances.bias(at, queries, keys), distances.scale) if distances else ("", None)
        heads = self._config.get("num_attention_heads") or self._config["n_heads"]
        inputs = queries, keys, values, "", "filled", bias
        return node("MultiHeadAttention", *inputs, num_heads=heads, scale=scale, domain=MICROSOFT)

    def _linear(self, states: str, *names: str) -> str:
        weight, bias = (np.concatenate([self._weights[f"{one}.{part}"] for one in names]) for part in _PARTS)
        return self._node("Add", self._node.product(states, weight), bias)

    def _exact(self, name: str, states: str) -> str:
        return self._node("Gemm", states, *(self._weights[f"{name}.{part}"] for part in _PARTS), transB=1)

    def _norm(self, at: str, states: str) -> str:
        gain, bias = (self._weights[f"{at}.LayerNorm.{part}"] for part in _PARTS)
        return self._node("LayerNormalization", states, gain, bias, epsilon=self._config.get("layer_norm_eps", 1e-12))
