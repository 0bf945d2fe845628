"""Launches under torch's streams and CUDA graphs."""

import gc
from concurrent.futures import ThreadPoolExecutor

import torch

from attention_case import AttentionCase
from attnc import library, load
from numerics import assert_equal, causal
from sources import KERNELS


def run(case):
    return case.run(mask=library.causal)


def test_launch_follows_earlier_work_of_a_side_stream(gpu):
    case = run(AttentionCase(gpu, 300, 300))
    other_q = torch.randn_like(case.q)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        # On any other stream, the kernel would start during this wait and read the old q.
        torch.cuda._sleep(100_000_000)
        case.q.copy_(other_q)
        run(case)
    torch.cuda.synchronize()
    case.check(mask=causal(300, 300))


def test_one_kernel_on_several_streams_at_once(gpu):
    cases = [AttentionCase(gpu, 1000 + 37 * n, 1000 + 37 * n, heads=8) for n in range(4)]
    run(AttentionCase(gpu, 1, 1))
    torch.cuda.synchronize()
    for case in cases:
        with torch.cuda.stream(torch.cuda.Stream()):
            run(case)
    torch.cuda.synchronize()
    for case in cases:
        case.check(mask=causal(1, 1))


def test_launch_from_a_thread_that_has_not_used_cuda(gpu):
    case = AttentionCase(gpu, 300, 300)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(run, case).result()
    case.check(mask=causal(300, 300))


def test_graph_replays_read_new_inputs(gpu):
    case = run(AttentionCase(gpu, 500, 500, batch=4, heads=16))
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        run(case)
    for _ in range(3):
        case.q.normal_()
        case.out.fill_(torch.nan)
        case.lse.fill_(torch.nan)
        graph.replay()
        case.check(mask=causal(500, 500))


def test_graph_outlives_its_module(gpu):
    x, y = gpu.normal(70, 50), gpu.output(70, 50)
    module = load(KERNELS / "memory.attn")
    module.copy(x=x, y=y)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        module.copy(x=x, y=y)
    del module
    gc.collect()
    x.normal_()
    graph.replay()
    assert_equal(y, x)


def test_repeated_launches_give_the_same_bits(gpu):
    case = run(AttentionCase(gpu, 1000, 1000, batch=4, heads=16, dim=128))
    first = case.out.clone()
    for _ in range(20):
        case.out.fill_(torch.nan)
        assert torch.equal(run(case).out, first)
