"""Runs a kernel on torch tensors: on the GPU if there is one, else on the CPU evaluator.

Usage: PYTHONPATH=build/python python examples/pytorch_example.py [cpu|cuda]
"""

import sys
from pathlib import Path

import torch
from torch.nn.functional import scaled_dot_product_attention

import attnc

default_device = "cuda" if torch.cuda.is_available() else "cpu"
device = sys.argv[1] if len(sys.argv) > 1 else default_device

torch.manual_seed(0)
q, k, v = torch.randn(3, 1, 2, 300, 128, dtype=torch.bfloat16, device=device)
out = torch.empty_like(q)

module = attnc.load(Path(__file__).with_name("forward.attn"))
module.forward(q=q, k=k, v=v, out=out, scale=0.1)

expected = scaled_dot_product_attention(q.double(), k.double(), v.double(), is_causal=True, scale=0.1)
torch.testing.assert_close(out.double(), expected, rtol=1e-2, atol=1e-2)
print(f"{device}: matches PyTorch, with a largest difference of {(out - expected).abs().max():.4f}")
