"""A mask and a whole kernel, written in a Python file.

Usage: PYTHONPATH=build/python python examples/kernel_in_python.py [cpu|cuda]
"""

# Sizes such as M are names of the language, which Python's checkers do not know.
# ruff: noqa: F821
# mypy: disable-error-code="name-defined, no-untyped-def"

import sys

import torch
from torch.nn.functional import scaled_dot_product_attention

import attnc.language as al
from attnc.library import attention, causal

HEAD_DIM = 64


@al.function
def window(b, h, i, j, width: al.i32):
    return causal(b, h, i, j) and i - j < width


@al.kernel
def normalize(x: al.bf16[B, H, M, HEAD_DIM], y: al.bf16[B, H, M, HEAD_DIM]):
    for b, h, rows in al.grid(B, H, al.tiles(M, 64)):
        tile = al.load(x[b, h, rows, :]).to(al.f32)
        al.store(y[b, h, rows, :], tile * al.rsqrt(al.sum(tile * tile, axis=1, keep_dims=True) / HEAD_DIM + 1e-6))


local = attention(mask=window, head_dim=HEAD_DIM)

device = sys.argv[1] if len(sys.argv) > 1 else "cuda" if torch.cuda.is_available() else "cpu"
torch.manual_seed(0)
q, k, v = torch.randn(3, 1, 2, 300, HEAD_DIM, dtype=torch.bfloat16, device=device)
unit_q, out = torch.empty_like(q), torch.empty_like(q)

normalize(q, unit_q)
local(q=unit_q, k=k, v=v, out=out, width=100)

kept = torch.ones(300, 300, dtype=torch.bool, device=device).tril().triu(-99)
expected = scaled_dot_product_attention(torch.rms_norm(q.double(), [HEAD_DIM]), k.double(), v.double(), kept)
torch.testing.assert_close(out.double(), expected, rtol=2e-2, atol=2e-2)
print(f"{device}: matches PyTorch, with a largest difference of {(out - expected).abs().max():.4f}")
