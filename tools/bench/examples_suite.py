"""The kernels in examples/, beside a peer where one exists."""

import functools
from functools import partial
from pathlib import Path

import torch

import attnc
from dense_suite import library_kernel
from peers import sdpa
from rows import Contender, Launch, Problem, Row
from workloads import Workload

PEERS = ("library", "cublas")
_ROTARY_DIM = 64
_LINEAR_CHUNK = 128


def rows(backward: bool) -> list[Row]:
    if backward:
        raise ValueError("the examples have no backward pass")
    causal = partial(Workload, heads=16, dim=128, mask="causal")
    return [
        forward(causal("forward", batch=4, seq=4096)),
        forward(causal("forward", batch=1, seq=16384)),
        gemm(8192),
        sigmoid(causal("sigmoid", batch=4, seq=4096)),
        latent(causal("latent", batch=4, seq=4096)),
        # Its grid has one point per head, and takes this many to fill the card.
        linear(causal("linear", batch=16, seq=4096)),
    ]


def forward(workload: Workload) -> Row:
    def build(device: str) -> Problem:
        inputs = workload.inputs(device)
        launch = _launch(_example("forward").forward, inputs)
        library = launch.contender(library_kernel(workload))
        return _problem(workload.flops, launch, sdpa("fa2", workload, inputs), library=library)

    return Row(workload.tags, build)


def gemm(size: int) -> Row:
    def build(device: str) -> Problem:
        a, b = torch.randn(2, size, size, dtype=torch.bfloat16, device=device)
        cublas = Contender(partial(torch.matmul, a, b))
        return _problem(2 * size**3, Launch(_example("gemm").gemm, {"a": a, "b": b}, "c", a), cublas, cublas=cublas)

    return Row(("gemm", str(size)), build)


def sigmoid(workload: Workload) -> Row:
    def build(device: str) -> Problem:
        return _problem(workload.flops, _launch(_example("sigmoid").sigmoid_attention, workload.inputs(device)))

    return Row(workload.tags, build)


def latent(workload: Workload) -> Row:
    def build(device: str) -> Problem:
        q_rope = workload.random(device, _ROTARY_DIM)
        k_rope = workload.random(device, _ROTARY_DIM)[:, 0].contiguous()
        launch = _launch(_example("latent").latent, {**workload.inputs(device), "q_rope": q_rope, "k_rope": k_rope})
        return _problem(workload.flops + 2 * workload.pairs * _ROTARY_DIM, launch)

    return Row(workload.tags, build)


def linear(workload: Workload) -> Row:
    def build(device: str) -> Problem:
        # Each token attends within its chunk, and reads and updates a state of dim x dim.
        tokens = workload.batch * workload.heads * workload.seq
        flops = tokens * workload.dim * (2 * (_LINEAR_CHUNK + 1) + 4 * workload.dim)
        return _problem(flops, _launch(_example("linear").linear_attention, workload.inputs(device)))

    return Row(workload.tags, build)


@functools.cache
def _example(name: str) -> attnc.Module:
    return attnc.load(Path(__file__).resolve().parents[2] / "examples" / f"{name}.attn")


def _problem(flops: int, launch: Launch, reference: Contender | None = None, **peers: Contender) -> Problem:
    return Problem(flops, launch.contender(), reference, peers, tried=launch.tried)


def _launch(kernel: attnc.Kernel, inputs: dict[str, torch.Tensor]) -> Launch:
    return Launch(kernel, {**inputs, "scale": inputs["q"].shape[-1] ** -0.5}, "out", inputs["q"])
