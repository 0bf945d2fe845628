"""The tensors of one call of an attention kernel."""

import torch

import attnc
from numerics import assert_attention


class AttentionCase:
    def __init__(self, memory, q_len, kv_len, *, batch=1, heads=2, kv_heads=None, dim=64, dtype=None, bshd=False):
        dtype = dtype or torch.bfloat16
        self.q = memory.normal(batch, heads, q_len, dim, dtype=dtype, bshd=bshd)
        self.k = memory.normal(batch, kv_heads or heads, kv_len, dim, dtype=dtype, bshd=bshd)
        self.v = memory.normal(batch, kv_heads or heads, kv_len, dim, dtype=dtype, bshd=bshd)
        self.out = memory.output(batch, heads, q_len, dim, dtype=dtype, bshd=bshd)
        self.lse = memory.output(batch, heads, q_len)

    @property
    def tensors(self):
        named = {"q": self.q, "k": self.k, "v": self.v, "out": self.out, "lse": self.lse}
        return {name: tensor for name, tensor in named.items() if tensor is not None}

    def run(self, kernel=attnc.library.attention, **keywords):
        """Calls the library's kernel or a specialisation of it."""
        kernel(**{**self.tensors, "head_dim": self.q.shape[-1], "dtype": self.q.dtype, **keywords})
        return self

    def check(self, **variant):
        assert_attention(self.out, self.lse, self.q, self.k, self.v, **variant)
