"""examples/train_gpt.py."""

import importlib.util
import sys

import pytest
import torch

from compiling import fresh_dynamo  # noqa: F401
from numerics import positions
from sources import ROOT

TINY = ["--device", "cpu", "--steps", "30", "--length", "48"]


@pytest.fixture(scope="module")
def example():
    specification = importlib.util.spec_from_file_location("train_gpt", ROOT / "examples" / "train_gpt.py")
    module = importlib.util.module_from_spec(specification)
    # Dynamo imports a function's module by its name.
    sys.modules["train_gpt"] = module
    specification.loader.exec_module(module)
    yield module
    del sys.modules["train_gpt"]


def on_dense(documents):
    def attend(q, k, v, bias):
        s = q.float() @ k.float().mT * q.shape[-1] ** -0.5
        b, _, i, j = at = positions(s)
        return (s + bias(*at)).masked_fill((j > i) | (documents[b, i] != documents[b, j]), -torch.inf).softmax(-1) @ v

    return attend


def assert_same_training(ours, theirs, tolerance):
    assert ours.losses[-1] < ours.losses[0] - 1
    assert ours.losses == pytest.approx(theirs.losses, abs=tolerance)
    for our_block, their_block in zip(ours.model.blocks, theirs.model.blocks, strict=True):
        assert torch.cosine_similarity(our_block.table.flatten(), their_block.table.flatten(), dim=0) > 0.9


def test_batches_pack_documents(example):
    for tokens, targets, documents in example.make_batches(example.parse(TINY)):
        steps = documents.diff()
        assert set(steps.unique().tolist()) <= {0, 1}
        assert torch.equal(tokens[:, 1:][steps == 0], targets[:, :-1][steps == 0])


def test_training_matches_dense_attention(example, tmp_path, capsys):
    runs = example.main([*TINY, "--plot", str(tmp_path / "plot.png")])
    assert "only attnc is trained" in capsys.readouterr().out
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")
    options = example.parse(TINY)
    assert_same_training(runs["attnc"], example.train(on_dense, example.make_batches(options), options), 0.02)


@pytest.mark.gpu
def test_training_matches_flex_attention(example, tmp_path, capsys):
    runs = example.main(["--steps", "20", "--layers", "2", "--length", "2048", "--plot", str(tmp_path / "plot.png")])
    assert "largest difference of the losses" in capsys.readouterr().out
    assert_same_training(runs["attnc"], runs["FlexAttention"], 0.05)
