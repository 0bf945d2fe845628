"""Every file of examples/, against its formula."""

import math
import subprocess
from pathlib import Path

import pytest
import torch

import attnc
from attention_case import AttentionCase
from command import PROGRAM, run_attnc
from numerics import assert_attention, assert_error_rule, causal, positions, softcap, top_left, window
from serving_case import Step
from sources import ROOT, example, run_python

BF16 = torch.bfloat16
LENGTHS = pytest.mark.parametrize(("q_len", "kv_len"), [(1, 1), (17, 17), (300, 300), (130, 400), (400, 130)])


@pytest.fixture(params=["source", "optimized", pytest.param("gpu", marks=pytest.mark.gpu)])
def target(request):
    return request.param


@pytest.fixture
def device(target):
    return "cuda" if target == "gpu" else "cpu"


@pytest.fixture
def kernel(target):
    def find(file, name):
        found = getattr(example(file), name)
        return found if target == "gpu" else found.with_evaluation(target)

    return find


def without_lse(memory, q_len, kv_len):
    case = AttentionCase(memory, q_len, kv_len, batch=2, dim=128)
    case.lse = None
    return case


def test_every_example_is_tested():
    names = {path.stem for path in (ROOT / "examples").glob("*.attn")}
    assert [name for name in names if not any(test.startswith(f"test_{name}") for test in globals())] == []


@LENGTHS
def test_forward(memory, kernel, q_len, kv_len):
    case = without_lse(memory, q_len, kv_len)
    kernel("forward", "forward")(**case.tensors, scale=0.1)
    case.check(scale=0.1, mask=top_left)


def test_variants_local_alibi(memory, kernel):
    case, slopes = AttentionCase(memory, 400, 400, dim=128), memory.place([2.0**-4, 2.0**-8])
    kernel("variants", "local_alibi")(**case.tensors, scale=0.1, width=150, slopes=slopes)
    case.check(scale=0.1, mask=window(150), bias=lambda b, h, i, j: slopes[h] * (j - i))


def test_variants_gemma(memory, kernel):
    case = AttentionCase(memory, 400, 400, dim=256)
    kernel("variants", "gemma")(**case.tensors, scale=1.0, width=150)
    case.check(scale=1.0, mask=window(150), score=softcap(50.0))


@pytest.mark.parametrize(("m", "n", "k"), [(1, 1, 1), (128, 256, 64), (300, 520, 200), (17, 43, 1000)])
def test_gemm(memory, kernel, m, n, k):
    a, b, c = memory.normal(m, k, dtype=BF16), memory.normal(k, n, dtype=BF16), memory.output(m, n, dtype=BF16)
    kernel("gemm", "gemm")(a=a, b=b, c=c)
    assert_error_rule(c, lambda dtype: a.to(dtype) @ b.to(dtype))


def test_gemm_with_more_tiles_than_multiprocessors_is_exact_on_integers(gpu):
    a, b = gpu.integers(-2, 3, 4000, 500, dtype=BF16), gpu.integers(-2, 3, 500, 4100, dtype=BF16)
    c = gpu.output(4000, 4100, dtype=BF16)
    example("gemm").gemm(a=a, b=b, c=c)
    assert torch.equal(c, (a.double() @ b.double()).to(BF16))


@LENGTHS
def test_sigmoid(memory, kernel, q_len, kv_len):
    case = without_lse(memory, q_len, kv_len)
    kernel("sigmoid", "sigmoid_attention")(**case.tensors, scale=0.1)

    def formula(dtype):
        s = case.q.to(dtype) @ case.k.to(dtype).mT * 0.1 - math.log(kv_len)
        return (s.sigmoid() * causal(q_len, kv_len)(*positions(s))) @ case.v.to(dtype)

    assert_error_rule(case.out, formula)


@LENGTHS
def test_latent(memory, kernel, q_len, kv_len):
    case = without_lse(memory, q_len, kv_len)
    q_rope, k_rope = memory.normal(2, 2, q_len, 64, dtype=BF16), memory.normal(2, kv_len, 64, dtype=BF16)
    kernel("latent", "latent")(**case.tensors, q_rope=q_rope, k_rope=k_rope, scale=0.1)
    q = torch.cat([case.q, q_rope], dim=-1)
    k = torch.cat([case.k, k_rope[:, None].expand(-1, 2, -1, -1)], dim=-1)
    assert_attention(case.out, None, q, k, case.v, scale=0.1, mask=causal(q_len, kv_len))


@pytest.mark.parametrize("length", [1, 17, 128, 520])
def test_linear(memory, kernel, length):
    case = without_lse(memory, length, length)
    kernel("linear", "linear_attention")(**case.tensors, scale=0.1)
    assert_error_rule(case.out, lambda t: (case.q.to(t) @ case.k.to(t).mT).tril() @ case.v.to(t) * 0.1)


@pytest.mark.parametrize("where", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_pytorch_example(where):
    result = run_python(ROOT / "examples" / "pytorch_example.py", where)
    assert result.returncode == 0, result.stderr
    assert result.stdout.startswith(f"{where}: matches PyTorch")


def test_serving(memory, kernel):
    step = Step(memory, [0, 300, 20], [40, 1, 3], page=16, dtype=torch.float16)
    before, out = [cache.clone() for cache in step.caches], memory.output_like(step.q)
    vectors = {name: step.keywords[name] for name in ("cache_seqlens", "cu_seqlens_q", "block_table")}
    kernel("serving", "step")(
        q=step.q, k=step.k, v=step.v, k_cache=step.caches[0], v_cache=step.caches[1], out=out, **vectors
    )
    step.assert_step(before, out, None)


@pytest.mark.gpu
def test_continuous_batching_in_cpp(tmp_path):
    run_attnc(
        "compile", ROOT / "examples" / "serving.attn", "--arch", attnc.device_arch(0), "-o", tmp_path / "step.ptx"
    )
    command = [Path(PROGRAM).with_name("continuous-batching"), tmp_path / "step.ptx"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert result.returncode == 0, result.stderr
    assert result.stdout.startswith("served 20 requests")
