"""What a call costs the host: PYTHONPATH=build/python python tools/bench/host.py"""

import multiprocessing
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

import attnc

_ROUNDS = 15
# Few enough that the launch queue never fills.
_CALLS = 200


def _inputs(requires_grad: bool = False) -> list[Tensor]:
    shape = 1, 4, 128, 64
    return [torch.randn(shape, dtype=torch.bfloat16, device="cuda", requires_grad=requires_grad) for _ in range(3)]


def _seconds(call: Callable[[], object], count: int, synchronize: bool) -> float:
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(count):
        call()
    if synchronize:
        torch.cuda.synchronize()
    return (time.perf_counter() - start) / count


def first_calls() -> dict[str, float]:
    """Seconds until the results are there, in a process that has used the GPU but not attnc."""
    q, k, v = _inputs()
    ids, slopes = torch.arange(128, device="cuda") // 50, torch.rand(4, device="cuda")
    calls: dict[str, Callable[[], object]] = {
        "window with ALiBi": lambda: attnc.attention(
            q, k, v, lambda b, h, i, j: (j <= i) & (i - j < 64), lambda b, h, i, j: slopes[h] * (j - i)
        ),
        "documents": lambda: attnc.attention(q, k, v, lambda b, h, i, j: ids[i] == ids[j], causal=True),
    }
    return {name: _seconds(call, 1, synchronize=True) for name, call in calls.items()}


def warm_calls(requires_grad: bool) -> dict[str, float]:
    q, k, v = _inputs(requires_grad)
    ids = torch.arange(128, device="cuda") // 50
    calls: dict[str, Callable[[], object]] = {
        "attention": lambda: attnc.attention(q, k, v),
        "attention, causal": lambda: attnc.attention(q, k, v, causal=True),
        "attention, documents": lambda: attnc.attention(q, k, v, lambda b, h, i, j: ids[i] == ids[j]),
        "attention, dropout": lambda: attnc.attention(q, k, v, dropout_p=0.1),
        "attnc's SDPA, causal": lambda: attnc.scaled_dot_product_attention(q, k, v, is_causal=True),
        "torch's SDPA, causal": lambda: scaled_dot_product_attention(q, k, v, is_causal=True),
    }
    rounds = [{name: _seconds(call, _CALLS, synchronize=False) for name, call in calls.items()} for _ in range(_ROUNDS)]
    return {name: statistics.median(each[name] for each in rounds) for name in calls}


def main() -> None:
    if not torch.cuda.is_available():
        sys.exit("error: the benchmark needs a CUDA device, and torch finds none")
    print(f"{torch.cuda.get_device_name()}, target {attnc.device_arch(torch.cuda.current_device())}")
    for requires_grad in (False, True):
        for name, seconds in warm_calls(requires_grad).items():
            print(f"warm{', with gradients' if requires_grad else ''}: {name}: {seconds * 1e6:.1f} us", flush=True)
    with tempfile.TemporaryDirectory() as caches:
        os.environ.update(XDG_CACHE_HOME=caches, CUDA_CACHE_PATH=f"{caches}/driver")
        for state in ("empty caches", "from the caches"):
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                for name, seconds in process.submit(first_calls).result().items():
                    print(f"first call, {state}: {name}: {seconds * 1e3:.0f} ms", flush=True)


if __name__ == "__main__":
    main()
