"""Calls whose arguments have been checked, and that can be made again on other tensors of the same form."""

from __future__ import annotations

import struct
import threading
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from attnc._arguments import Arguments
from attnc._native import Handle, api, check

if TYPE_CHECKING:
    from torch import Tensor

# Makes a call again, given the address of each of its tensors.
Relaunch = Callable[[Sequence[int]], None]


class _Watch(threading.local):
    """Who is told of this thread's launches, with their tensors by name."""

    listener: Callable[[Relaunch, dict[str, Tensor]], None] | None = None


watch = _Watch()


def prepare(module: Handle, arguments: Arguments) -> Relaunch:
    """The result enqueues the kernel on torch's current stream of the tensors' device."""
    import torch

    array, device = arguments.pack(), arguments.device
    assert device is not None
    call = Handle(api().attncCallCreate, api().attncCallDestroy, module, array, len(array))
    # A stream or a captured graph may use the code at any later time.
    module.keep_forever()
    size, index, byte = (api().attncCallWorkspaceSize(call),), device.index, torch.uint8
    pack, enqueue, empty = struct.Struct(f"{len(arguments.tensors)}P").pack, api().attncCallLaunch, torch.empty_strided
    # torch.cuda.current_stream() gives the same handle, but builds a Stream object around it on every call.
    current_stream = torch._C._cuda_getCurrentRawStream

    def launch(addresses: Sequence[int]) -> None:
        # Torch hands a freed block only to later work of the same stream, so the workspace need not be held.
        workspace = empty(size, (1,), dtype=byte, device=device) if size[0] else None
        address = None if workspace is None else workspace.data_ptr()
        if status := enqueue(call, pack(*addresses), address, current_stream(index)):
            check(status)

    return launch


def start(launch: Relaunch, arguments: Arguments) -> None:
    launch([tensor.data_ptr() for tensor in arguments.tensors.values()])
    if watch.listener:
        watch.listener(launch, arguments.tensors)
