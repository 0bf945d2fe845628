"""The kernels and masks that come with attnc.

    attention(q=q, k=k, v=v, out=out, head_dim=64, dtype=torch.float16, mask=causal)

A mask of your own is an `@al.function`: `local = attention(mask=window, head_dim=64)`.
"""

from attnc._instance import Instances
from attnc._kernel import Kernel
from attnc._link import Library
from attnc._program import Function

__all__ = [
    "attention",
    "attention_backward",
    "attention_kvcache",
    "attention_varlen",
    "attention_varlen_backward",
    "causal",
    "causal_top_left",
    "dropout_pattern",
    "everything",
    "head_sinks",
]

_program = Library("<library>", f"import attnc.language as al\nfrom attnc.library import {', '.join(__all__)}\n")

attention = Kernel(Instances(_program, "attention"))
attention_backward = Kernel(Instances(_program, "attention_backward"))
attention_kvcache = Kernel(Instances(_program, "attention_kvcache"))
attention_varlen = Kernel(Instances(_program, "attention_varlen"))
attention_varlen_backward = Kernel(Instances(_program, "attention_varlen_backward"))
dropout_pattern = Kernel(Instances(_program, "dropout_pattern"))
causal = Function(_program, "causal")
causal_top_left = Function(_program, "causal_top_left")
everything = Function(_program, "everything")
head_sinks = Function(_program, "head_sinks")
