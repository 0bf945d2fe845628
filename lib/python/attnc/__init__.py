"""Compile and run attention kernels.

    out = attnc.attention(q, k, v, mask=lambda b, h, i, j: (j <= i) & (i - j <= width))

    module = attnc.load("forward.attn")
    module.forward(q=q, k=k, v=v, out=out, scale=0.1)

CUDA tensors run the compiled kernel, and CPU tensors run the evaluator.
"""

from attnc import language, library, transformers
from attnc._artifact import Artifact, load_artifact
from attnc._attention import attention
from attnc._dropout import dropout_pattern
from attnc._errors import ArgumentError, ArtifactError, CompileError, DeviceError, Error, GradientError, TraceError
from attnc._flash_attn import (
    flash_attn_func,
    flash_attn_kvpacked_func,
    flash_attn_qkvpacked_func,
    flash_attn_varlen_func,
    flash_attn_varlen_kvpacked_func,
    flash_attn_varlen_qkvpacked_func,
    flash_attn_with_kvcache,
)
from attnc._flashmask import flashmask_attention
from attnc._flex import flex_attention
from attnc._generated import last_kernel
from attnc._instance import compilations
from attnc._kernel import Kernel
from attnc._literals import constant
from attnc._merge import merge_attention
from attnc._module import Module, compile, load
from attnc._native import device_arch, version
from attnc._program import Function
from attnc._sdpa import scaled_dot_product_attention
from attnc._serving import append_attention
from attnc._tracing import and_masks, or_masks

__all__ = [
    "ArgumentError",
    "Artifact",
    "ArtifactError",
    "CompileError",
    "DeviceError",
    "Error",
    "Function",
    "GradientError",
    "Kernel",
    "Module",
    "TraceError",
    "and_masks",
    "append_attention",
    "attention",
    "compilations",
    "compile",
    "constant",
    "device_arch",
    "dropout_pattern",
    "flash_attn_func",
    "flash_attn_kvpacked_func",
    "flash_attn_qkvpacked_func",
    "flash_attn_varlen_func",
    "flash_attn_varlen_kvpacked_func",
    "flash_attn_varlen_qkvpacked_func",
    "flash_attn_with_kvcache",
    "flashmask_attention",
    "flex_attention",
    "language",
    "last_kernel",
    "library",
    "load",
    "load_artifact",
    "merge_attention",
    "or_masks",
    "scaled_dot_product_attention",
    "transformers",
    "version",
]
