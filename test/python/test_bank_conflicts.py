"""The library's main loops have no bank conflicts, as the compiler counts them from the layouts."""

import pytest
import torch

from attnc import library


@pytest.mark.parametrize("arch", ["sm_80", "sm_90a"])
@pytest.mark.parametrize("dim", [64, 128, 256])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32], ids=str)
@pytest.mark.parametrize("name", ["attention", "attention_backward"])
def test_main_loops(name, dtype, dim, arch):
    kernel = getattr(library, name).specialize(dtype=dtype, head_dim=dim, mask=library.causal)
    explanation = kernel.with_arch(arch).explain()
    assert "this loop has no bank conflicts" in explanation
    assert [line for line in explanation.splitlines() if "bank conflict, in a loop" in line] == []
