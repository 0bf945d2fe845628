"""Local processes in a gloo group. They meet in a file, and talk over the loopback interface."""

import contextlib
import datetime
import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from unittest import mock

import torch
import torch.distributed as dist

_PATIENCE = datetime.timedelta(seconds=60)


def join(path, rank, size):
    with mock.patch.dict(os.environ, GLOO_SOCKET_IFNAME="lo"):
        dist.init_process_group(
            "gloo", store=dist.FileStore(str(path), size), rank=rank, world_size=size, timeout=_PATIENCE
        )


def _start(path, rank, size):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.set_num_threads(1)
    join(path, rank, size)


def _seeded(function, *arguments):
    torch.manual_seed(0)
    return function(*arguments)


class Ranks:
    def __init__(self, pools):
        self.size = len(pools)
        self._pools = pools

    def run(self, function, *arguments):
        """What `function` gives on each rank. All have the same seed."""
        futures = [pool.submit(_seeded, function, *arguments) for pool in self._pools]
        return [future.result() for future in futures]


@contextlib.contextmanager
def start(path, size):
    # One process imports these for all the ranks. Torch would import its parts in each, on first use.
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["pytest", "torch", "torch._dynamo", "torch._inductor.config"])
    with contextlib.ExitStack() as stack:
        pools = [ProcessPoolExecutor(1, context, _start, (path, rank, size)) for rank in range(size)]
        ranks = Ranks([stack.enter_context(pool) for pool in pools])
        yield ranks
        ranks.run(dist.destroy_process_group)
