"""What dropout and the gradients of a bias and of a table cost. Each has a row with it and a row without."""

import contextlib
import dataclasses
from collections.abc import Iterator
from functools import partial

import torch

import attnc
from bounds import gradient_bound
from passes import backward_pass, both_passes
from peers import biased_sdpa, flex, sdpa
from plain import plain_gradients
from rows import Contender, Problem, Results, Row
from variants import make_variant
from workloads import Workload, load_workloads

PEERS = ("cudnn", "fa2", "efficient", "flex")


def rows(backward: bool) -> list[Row]:
    return [row(workload, backward) for workload in load_workloads("training", backward)]


def row(workload: Workload, backward: bool = False) -> Row:
    """Times both passes, or the backward pass alone."""
    tags = workload.name, "with" if workload.dropout or workload.learned else "without"
    return Row(tags, partial(_build, workload, backward))


def _build(workload: Workload, backward: bool, device: str) -> Problem:
    inputs, variant, d_out = workload.inputs(device), make_variant(workload, device), workload.random_output(device)
    q, k, v = inputs.values()
    leaves = (q, k, v) if variant.learned is None else (q, k, v, variant.learned)
    timed = partial(backward_pass if backward else both_passes, inputs=leaves, d_out=d_out)

    if workload.score is None:
        peers = {peer: sdpa(peer, workload, inputs) for peer in ("cudnn", "fa2")}
    else:
        peers = {"flex": flex(workload, variant, inputs)}
    if workload.score == "tensor":
        peers |= {peer: biased_sdpa(peer, workload, variant, inputs) for peer in ("cudnn", "efficient")}

    def reference() -> Results:
        with _seeded():
            shape = workload.batch, workload.heads, workload.seq, workload.seq
            kept = attnc.dropout_pattern(shape, workload.dropout, device) if workload.dropout else None
        # The survivors' factor multiplies every gradient, as a factor of dO does.
        return plain_gradients(inputs, variant, d_out.float() / (1 - workload.dropout), kept=kept)

    ours = Contender(partial(attnc.attention, q, k, v, dropout_p=workload.dropout, **variant.keywords), _seeded)
    # Each peer drops other pairs, so their results agree with nothing.
    peers = {name: dataclasses.replace(timed(peer), compared=not workload.dropout) for name, peer in peers.items()}
    flops = workload.pairs * workload.backward_flops_per_pair + (0 if backward else workload.flops)
    reference_peer = None if workload.dropout else "fa2" if workload.score is None else "flex"
    return Problem(flops, timed(ours), Contender(reference), peers, reference_peer, bound=gradient_bound)


@contextlib.contextmanager
def _seeded() -> Iterator[None]:
    torch.manual_seed(0)
    yield
