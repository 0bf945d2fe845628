"""The library's attention over types, shapes and layouts."""

import pytest
import torch

from attention_case import AttentionCase
from attnc import library
from numerics import assert_close, attention, causal, top_left

TYPES = pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=["f16", "bf16"])
DIMS = pytest.mark.parametrize("dim", [64, 128, 256])
MASKS = pytest.mark.parametrize("is_causal", [False, True], ids=["full", "causal"])


def check(case, is_causal):
    case.run(mask=library.causal if is_causal else None)
    case.check(mask=causal(case.q.shape[2], case.k.shape[2]) if is_causal else None)


@TYPES
@DIMS
@MASKS
@pytest.mark.parametrize("length", [1, 17, 128, 300])
def test_short(memory, dtype, dim, is_causal, length):
    check(AttentionCase(memory, length, length, dim=dim, dtype=dtype), is_causal)


@TYPES
@DIMS
@MASKS
@pytest.mark.parametrize("length", [1000, 4097])
def test_long(gpu, dtype, dim, is_causal, length):
    check(AttentionCase(gpu, length, length, dim=dim, dtype=dtype), is_causal)


@MASKS
def test_long_on_the_evaluator(cpu, is_causal):
    check(AttentionCase(cpu, 1000, 1000, heads=1), is_causal)


@MASKS
@pytest.mark.parametrize(("q_len", "kv_len"), [(1, 1000), (17, 4097), (129, 127), (1000, 17), (300, 1), (130, 400)])
def test_unequal_lengths(memory, is_causal, q_len, kv_len):
    check(AttentionCase(memory, q_len, kv_len), is_causal)


@pytest.mark.parametrize(("q_len", "kv_len"), [(300, 300), (100, 400), (400, 100), (76, 1)])
def test_causal_top_left(memory, q_len, kv_len):
    AttentionCase(memory, q_len, kv_len).run(mask=library.causal_top_left).check(mask=top_left)


def test_everything_is_no_mask(cpu):
    AttentionCase(cpu, 50, 150).run(mask=library.everything).check()


def test_rows_before_the_first_key_are_empty(memory):
    case = AttentionCase(memory, 400, 100)
    check(case, is_causal=True)
    assert (case.out[:, :, :300] == 0).all()
    assert (case.lse[:, :, :300] == -torch.inf).all()


@MASKS
def test_no_keys(memory, is_causal):
    case = AttentionCase(memory, 8, 0, batch=2, heads=4)
    case.k = case.v = torch.empty(2, 4, 0, 64, dtype=torch.bfloat16, device=memory.device)
    case.run(mask=library.causal if is_causal else None)
    assert (case.out == 0).all()
    assert (case.lse == -torch.inf).all()


@pytest.mark.parametrize(("batch", "q_len"), [(0, 8), (2, 0)])
def test_no_queries_writes_nothing(memory, batch, q_len):
    case = AttentionCase(memory, 8, 8, batch=2)
    q, out, lse = (x[:batch, :, :q_len] for x in (case.q, case.out, case.lse))
    case.run(q=q, k=case.k[:batch], v=case.v[:batch], out=out, lse=lse, mask=None)
    assert case.out.isnan().all()
    assert case.lse.isnan().all()


@DIMS
@MASKS
def test_bshd(memory, dim, is_causal):
    check(AttentionCase(memory, 150, 200, batch=2, heads=3, dim=dim, bshd=True), is_causal)


def test_contiguous_tensors_of_odd_length(memory):
    case = AttentionCase(memory, 43, 43, batch=2, heads=3)
    vars(case).update({name: tensor.contiguous() for name, tensor in case.tensors.items()})
    check(case, is_causal=False)


def test_slices_of_one_projection(memory):
    case = AttentionCase(memory, 150, 150, batch=2)
    case.q, case.k, case.v = memory.normal(2, 150, 3, 2, 64, dtype=torch.bfloat16).permute(2, 0, 3, 1, 4)
    check(case, is_causal=True)


def test_keys_broadcast_over_the_batch(memory):
    case = AttentionCase(memory, 50, 150, batch=3)
    case.k, case.v = case.k[:1].expand_as(case.k), case.v[:1].expand_as(case.v)
    check(case, is_causal=False)


@pytest.mark.parametrize(("heads", "kv_heads"), [(4, 1), (12, 2), (10, 2), (14, 2), (16, 1)])
def test_grouped_heads(memory, heads, kv_heads):
    check(AttentionCase(memory, 40, 70, batch=2, heads=heads, kv_heads=kv_heads), is_causal=True)


@DIMS
@MASKS
def test_many_more_tiles_than_multiprocessors(gpu, dim, is_causal):
    check(AttentionCase(gpu, 650, 650, batch=9, heads=16, dim=dim), is_causal)


def test_lse_has_the_precision_of_f32(memory):
    case = AttentionCase(memory, 200, 500).run(mask=None)
    assert_close(case.lse, attention(case.q, case.k, case.v, torch.float64)[1])


def test_without_lse(memory):
    case = AttentionCase(memory, 150, 150)
    case.lse = None
    case.run().check()


def test_defaults_are_bf16_at_dim_128(memory):
    case = AttentionCase(memory, 150, 150, dim=128)
    library.attention(**case.tensors)
    case.check()


@pytest.mark.parametrize(("rows", "keys"), [(64, 64), (128, 80), (192, 128), (128, 176)])
def test_tile_sizes(memory, rows, keys):
    AttentionCase(memory, 400, 450).run(mask=library.causal, BM=rows, BN=keys, BS=None).check(mask=causal(400, 450))
