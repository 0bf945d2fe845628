"""Every kernel of examples/variants/, against its formula."""

import re

import pytest
import torch

from attention_case import AttentionCase
from calls import BF16, Packed, assert_dense, offsets
from sources import ROOT, example

LENGTH = 300


@pytest.fixture(params=["optimized", pytest.param("gpu", marks=pytest.mark.gpu)])
def target(request):
    return request.param


@pytest.fixture
def device(target):
    return "cuda" if target == "gpu" else "cpu"


@pytest.fixture
def kernel(request, target):
    """Finds, in the given file, the kernel that the test is named after."""

    def find(file):
        found = getattr(example(f"variants/{file}"), request.function.__name__.removeprefix("test_"))
        return found if target == "gpu" else found.with_evaluation(target)

    return find


@pytest.fixture
def check(memory, kernel):
    def run(file, arguments, q_len=LENGTH, batch=2, **meaning):
        case = AttentionCase(memory, q_len, LENGTH, batch=batch, dim=128)
        kernel(file)(**case.tensors, **arguments)
        assert_dense(case.out, case.lse, case.q, case.k, case.v, **meaning)

    return run


def test_every_kernel_is_tested():
    text = "".join(path.read_text() for path in (ROOT / "examples" / "variants").glob("*.attn"))
    assert [name for name in re.findall(r"^(\w+) = attention", text, re.M) if f"test_{name}" not in globals()] == []


def test_window_attention(check):
    check("positions", {"left": 50, "right": 9}, q_len=200, mask=lambda b, h, i, j: (j >= i + 50) & (j <= i + 109))


def test_prefix_attention(check):
    check("positions", {"prefix_len": 140}, mask=lambda b, h, i, j: j <= i.clamp(min=139))


def test_chunked_attention(check):
    check("positions", {"chunk": 96}, mask=lambda b, h, i, j: j >= i - i % 96, causal=True)


def test_neighbourhood_attention(memory, check):
    pixels = torch.cartesian_prod(torch.arange(15.0), torch.arange(20.0))
    check("positions", {"width": 20, "radius": 2}, mask=memory.place(torch.cdist(pixels, pixels, p=torch.inf) <= 2))


def test_document_attention(memory, check):
    ids = torch.stack([torch.repeat_interleave(torch.tensor(lengths)) for lengths in ([128, 9, 162, 1], [300])])
    ids = memory.place(ids, torch.int32)
    check("vectors", {"ids": ids}, mask=ids[:, None, :, None] == ids[:, None, None, :], causal=True)


def test_row_range_attention(memory, check):
    hidden = memory.place(torch.randint(0, LENGTH + 1, (2, 1, LENGTH, 2)).sort().values, torch.int32)
    hidden[0, 0, :128, 0], hidden[0, 0, :128, 1] = 128, 256
    start, stop = hidden[:, 0].unbind(-1)
    check("vectors", {"hidden": hidden}, mask=lambda b, h, i, j: (i < start[b, j]) | (i >= stop[b, j]), causal=True)


def test_padded_attention(memory, check):
    is_token = memory.place(torch.stack([torch.arange(LENGTH) < 140, torch.arange(LENGTH) >= 130]))
    check("vectors", {"is_token": is_token}, q_len=140, mask=is_token[:, None, None])


def test_masked_attention(memory, check):
    kept = memory.place(torch.rand(2, 1, 200, LENGTH) < 0.5)
    kept[0, :, :128, :128], kept[1, :, :128, 128:256] = True, False
    check("matrices", {"kept": kept}, q_len=200, mask=kept)


def test_block_sparse_attention(memory, check):
    blocks = memory.place(torch.rand(1, 2, 4, 5) < 0.5)
    blocks[0, 0, :2, :2], blocks[0, 1, :2, 2:4] = True, False
    kept = blocks.repeat_interleave(64, 2).repeat_interleave(64, 3)[..., :200, :LENGTH]
    check("matrices", {"kept_blocks": blocks}, q_len=200, mask=kept)


def test_alibi_attention(memory, check):
    slopes = memory.place([2.0**-1, 2.0**-8])
    check("biases", {"slopes": slopes}, bias=lambda b, h, i, j: slopes[h] * (j - i), causal=True)


def test_relative_attention(memory, check):
    table = memory.normal(2, 257)
    check("biases", {"table": table}, batch=1, bias=lambda b, h, i, j: table[h, (j - i + 128).clamp(0, 256)])


def test_biased_attention(memory, check):
    terms = memory.normal(2, 2, 140, LENGTH, dtype=BF16)
    check("biases", {"terms": terms}, q_len=140, batch=3, bias=terms[[0, 1, 0]])


def test_capped_attention(check):
    check("logits", {"cap": 1.5}, q_len=140, softcap=1.5, causal=True)


def test_sink_attention(memory, check):
    sinks = memory.place([-1.0, 4.0])
    check("logits", {"sinks": sinks}, q_len=320, batch=1, sinks=sinks, causal=True)


def test_packed_attention(memory, kernel):
    case = Packed(memory, offsets([200, 0, 30]), offsets([200, 7, 290]), spare=3, dims=(128, 128))
    out, lse = memory.output_like(case.q), memory.output(2, len(case.q))
    kernel("packed")(q=case.q, k=case.k, v=case.v, out=out, lse=lse, width=40, **case.layout)
    shifts = memory.place([0, 7, 260])
    case.assert_results(out, lse, mask=lambda b, h, i, j: j >= i + shifts[b] - 40, causal=True)
