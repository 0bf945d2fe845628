"""Loads compiled kernels and launches them on torch's streams."""

import json
import os
from typing import Any, Self

from attnc._arguments import Arguments, Form, by_name
from attnc._errors import ArgumentError
from attnc._launch import Relaunch, prepare, start
from attnc._native import Handle, api, c_string

_MOST_FORMS = 256


class Artifact:
    """A compiled kernel. Call it with CUDA tensors and numbers; it has no constexprs left."""

    def __init__(self, handle: Handle) -> None:
        self._handle = handle
        self._prepared: dict[Form, Relaunch] = {}
        self.manifest: dict[str, Any] = json.loads(api().attncModuleManifest(handle))

    @classmethod
    def from_ptx(cls, ptx: str) -> Self:
        text = ptx.encode()
        return cls(Handle(api().attncModuleLoad, api().attncModuleDestroy, text, len(text), None, 0))

    def __call__(self, /, *positional: object, **keywords: object) -> None:
        if positional:
            keywords = by_name([argument["name"] for argument in self.manifest["arguments"]], positional, keywords)
        arguments = Arguments(keywords)
        if arguments.gpu is None:
            first = next(iter(arguments.tensors), None)
            found = f"argument '{first}' is on the CPU" if first else "got no tensor"
            raise ArgumentError(f"{found}, but a compiled kernel takes CUDA tensors")
        self.launch(arguments)

    def launch(self, arguments: Arguments) -> None:
        """Enqueues the kernel on torch's current stream of the tensors' device."""
        launch = self._prepared.get(arguments.form)
        if launch is None:
            if len(self._prepared) >= _MOST_FORMS:
                self._prepared.clear()
            launch = self._prepared[arguments.form] = prepare(self._handle, arguments)
        start(launch, arguments)


def load_artifact(path: str | os.PathLike[str]) -> Artifact:
    """Loads the PTX file that `attnc compile` wrote, and the cubin beside it if there is one."""
    return Artifact(Handle(api().attncModuleLoadFile, api().attncModuleDestroy, c_string(os.fsencode(path))))
