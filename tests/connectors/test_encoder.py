"""The expected logits are each checkpoint's own, in 32 bits on PyTorch."""

import json
import random
import re

import numpy as np
import pytest
from onnx import TensorProto

from towpath.connectors import entailment, reranker
from towpath.connectors.encoder import Encoder, encoder
from towpath.connectors.hub import model_file
from towpath.connectors.names import REVISIONS
from towpath.connectors.onnx_nodes import Nodes
from towpath.connectors.onnx_runtime import open_session
from towpath.errors import ProjectError

ROBERTA = "cross-encoder/nli-MiniLM2-L6-H768", "b95119ce93d3e065de6214e38cd4a97b0f2f2c6d"
(NAMES,) = REVISIONS.items()
PAIRS = [
    ("A refund takes five working days.", "Refunds take a week."),
    ("Parcels leave on Mondays. " + "The shop sells pans, pots and knives. " * 40, "Parcels leave on Fridays."),
]
ROUNDING = 0.5  # what 8 bits may move a logit by


@pytest.mark.parametrize(
    ("model", "logits"),
    [
        (entailment.MODEL, [[2.51, -1.37, -1.18], [3.41, -2.03, -1.4]]),
        (reranker.MODEL, [[2.61], [1.85]]),
        pytest.param(ROBERTA, [[1.83, -0.2, -1.76], [-0.67, 1.2, -0.85]], marks=pytest.mark.heavy),
    ],
)
def test_each_family_gives_its_checkpoints_logits(model, logits):
    np.testing.assert_allclose(encoder(*model).classify(PAIRS, 512), logits, atol=ROUNDING)


def test_only_the_wanted_tokens_are_tagged():
    model = encoder(*NAMES)
    (logits,) = model.tag([(model.tokenizer.encode("Omar flew to Leeds.").ids, [1, 4])])
    omar = [0.49, 7.12, -0.97, -0.13, -3.62, 0.56, -2.49, 0.9, -2.42]
    leeds = [-1.12, -0.16, -0.96, 2.22, -1.28, 6.86, -0.99, -2.01, -3.02]
    np.testing.assert_allclose(logits, [omar, leeds], atol=ROUNDING)


@pytest.mark.parametrize("model", [entailment.MODEL, reranker.MODEL])
def test_a_texts_logits_do_not_depend_on_its_batch(model):
    draw, words = random.Random(0), PAIRS[1][0].split()[:11]
    pairs = [tuple(" ".join(draw.choices(words, k=draw.randint(0, 20))) for _ in "ab") for _ in range(12)]
    alone = np.concatenate([encoder(*model).classify([pair], 512) for pair in pairs])
    np.testing.assert_allclose(encoder(*model).classify(pairs, 512), alone, atol=1e-4)
    assert len(encoder(*model).classify([], 512)) == 0


def test_the_largest_products_are_not_clipped(tmp_path):
    weight = np.array([[1, 1] * 128, [-1, -1] * 128, [1, -1] * 128, [1, 0] * 128, [0, 0] * 128], np.float32)
    node, rows = Nodes(), np.array([[1] * 256, [-3] * 256, [0] * 256], np.float32)
    product = node.product("x", weight)
    node.save(tmp_path / "model.onnx", {"x": (TensorProto.FLOAT, ["rows", "columns"])}, {"y": product})
    (computed,) = open_session(tmp_path / "model.onnx", 1).run(None, {"x": rows})
    np.testing.assert_allclose(computed, rows @ weight.T, rtol=0.02, atol=1e-6)


@pytest.mark.parametrize(
    "change",
    [
        {"model_type": "gpt2"},
        {"hidden_act": "relu"},
        {"max_position_embeddings": 128},
        {"conv_kernel_size": 3},
        {"share_att_key": False},
        {"pos_att_type": ["c2p"]},
        {"model_type": "bert", "position_embedding_type": "relative_key"},
    ],
)
def test_a_model_that_would_compute_something_else_is_refused(tmp_path, change):
    name, revision = entailment.MODEL
    config = json.loads(model_file(name, "config.json", revision).read_bytes())
    (tmp_path / "config.json").write_text(json.dumps(config | change))
    with pytest.raises(ProjectError, match="cannot be run"):
        encoder(tmp_path)


def test_a_tagger_is_refused_as_a_classifier_of_texts():
    with pytest.raises(ProjectError, match="labels words, not texts"):
        encoder(*NAMES).classify(["Omar flew."], 512)


def test_a_copy_is_made_from_any_folder_and_a_damaged_one_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("TOWPATH_CACHE_DIR", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    (tmp_path / "weights").mkdir()
    Encoder(*reranker.MODEL)
    (weights,) = tmp_path.glob("encoders/*/*.weights")
    assert weights.stat().st_mode == weights.with_name("model.onnx").stat().st_mode
    weights.write_bytes(b"")
    with pytest.raises(ProjectError, match=f"delete {re.escape(str(weights.parent))}"):
        Encoder(*reranker.MODEL)
