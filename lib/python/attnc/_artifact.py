"""Loads compiled kernels and launches them on torch's streams."""

import ctypes
import json
import os
from typing import Any, Self

from attnc._arguments import Arguments, by_name
from attnc._errors import ArgumentError
from attnc._native import Handle, api, c_string, check


class Artifact:
    """A compiled kernel. Call it with CUDA tensors and numbers; it has no constexprs left."""

    def __init__(self, handle: Handle) -> None:
        self._handle = handle
        self._launched = False
        self.manifest: dict[str, Any] = json.loads(api().attncModuleManifest(handle))
        self._needs_workspace = bool(self.manifest["counters"] or self.manifest["scratch"])

    @classmethod
    def from_ptx(cls, ptx: str) -> Self:
        text = ptx.encode()
        return cls(Handle(api().attncModuleLoad, api().attncModuleDestroy, text, len(text), None, 0))

    def __call__(self, /, *positional: object, **keywords: object) -> None:
        if positional:
            keywords = by_name([argument["name"] for argument in self.manifest["arguments"]], positional, keywords)
        arguments = Arguments(keywords)
        if not arguments.on_gpu:
            found = f"argument '{arguments.first_tensor}' is on the CPU" if arguments.device else "got no tensor"
            raise ArgumentError(f"{found}, but a compiled kernel takes CUDA tensors")
        self.launch(arguments)

    def launch(self, arguments: Arguments) -> None:
        """Enqueues the kernel on torch's current stream of the tensors' device."""
        import torch

        assert arguments.device is not None
        if not self._launched:
            # A stream or a captured graph may use the code at any later time.
            self._handle.keep_forever()
            self._launched = True

        address, size = None, self._workspace_size(arguments)
        if size:
            # Torch hands a freed block only to later work of the same stream, so the workspace need not be held.
            workspace = torch.empty(size, dtype=torch.uint8, device=arguments.device)
            address = workspace.data_ptr()
        # torch.cuda.current_stream() gives the same handle, but builds a Stream object around it on every call.
        stream = torch._C._cuda_getCurrentRawStream(arguments.device.index)
        check(api().attncLaunch(self._handle, arguments.array, arguments.count, address, size, stream))

    def _workspace_size(self, arguments: Arguments) -> int:
        if not self._needs_workspace:
            return 0
        size = ctypes.c_size_t()
        check(api().attncWorkspaceSize(self._handle, arguments.array, arguments.count, ctypes.byref(size)))
        return size.value


def load_artifact(path: str | os.PathLike[str]) -> Artifact:
    """Loads the PTX file that `attnc compile` wrote, and the cubin beside it if there is one."""
    return Artifact(Handle(api().attncModuleLoadFile, api().attncModuleDestroy, c_string(os.fsencode(path))))
