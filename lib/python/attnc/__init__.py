"""Compile and run attention kernels.

    module = attnc.load("forward.attn")
    module.forward(q=q, k=k, v=v, out=out, scale=0.1)

CUDA tensors run the compiled kernel, and CPU tensors run the evaluator.
"""

from attnc import library
from attnc._artifact import Artifact, load_artifact
from attnc._errors import ArgumentError, ArtifactError, CompileError, DeviceError, Error
from attnc._kernel import Kernel
from attnc._module import Module, compile, load
from attnc._native import version
from attnc._program import Function

__all__ = [
    "ArgumentError",
    "Artifact",
    "ArtifactError",
    "CompileError",
    "DeviceError",
    "Error",
    "Function",
    "Kernel",
    "Module",
    "compile",
    "library",
    "load",
    "load_artifact",
    "version",
]
