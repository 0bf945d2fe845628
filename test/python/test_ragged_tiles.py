"""Lengths that fill the library's tiles badly get a second size of tile, or a short first tile of queries."""

import pytest

import attnc
from calls import check_dense, dense_inputs
from gradients import check


@pytest.mark.parametrize("q_len", [1, 64, 65, 128, 129, 192, 193, 256, 257, 320, 321, 384, 450])
def test_short_first_tile(memory, q_len):
    check_dense(*dense_inputs(memory, q_len, 470), mask=lambda b, h, i, j: j <= i + 470 - q_len)


def test_short_first_tile_in_an_output_that_is_not_aligned(memory):
    q, k, v = dense_inputs(memory, 320, 1100)
    out, _ = check_dense(q, k, v, causal=True)
    wider = out.new_full((*out.shape[:3], 65), 7.0)
    attnc.library.attention(q=q, k=k, v=v, out=wider[..., 1:], mask=attnc.library.causal, head_dim=64)
    assert wider[..., 1:].equal(out)
    assert (wider[..., 0] == 7).all()


# Tiles of 128 queries take over up to 128 and from 193 to 256, and under a causal mask from 193 to 1,024.
@pytest.mark.parametrize("causal", [False, True, "top_left"])
@pytest.mark.parametrize("length", [128, 129, 192, 193, 256, 257, 1024, 1025])
def test_both_heights_of_tile(memory, causal, length):
    check_dense(*dense_inputs(memory, length, length, heads=1), causal=causal)


# 77 and 257 fill tiles of 96 better, and 128 and 197 those of 128.
@pytest.mark.parametrize(("q_len", "kv_len"), [(77, 128), (128, 77), (197, 197), (257, 257)])
@pytest.mark.parametrize("deterministic", [False, True])
def test_both_sizes_of_tile(memory, q_len, kv_len, deterministic):
    check(*dense_inputs(memory, q_len, kv_len), deterministic=deterministic)


@pytest.mark.parametrize("q_len", [77, 128])
def test_a_gradient_of_sinks_is_added_once(memory, q_len):
    check(*dense_inputs(memory, q_len, 257, heads=4, kv_heads=2), parameters={"sinks": memory.normal(4)})


def test_both_sizes_are_one_compilation(memory):
    check(*dense_inputs(memory, 128, 128))
    before = attnc.compilations()
    check(*dense_inputs(memory, 257, 257))
    assert attnc.compilations() == before
