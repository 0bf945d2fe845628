"""Puts an eager attention call in autograd's graph."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

import torch
from torch import Tensor

from attnc import _passes
from attnc._errors import GradientError
from attnc._generated import NO_CACHE_GRADIENT, Recipe

if TYPE_CHECKING:
    from attnc._call import Call


class Backward(NamedTuple):
    """All of a backward launch but its tensors. Autograd holds those, to notice changes and to free them in time."""

    recipe: Recipe
    deterministic: bool
    numbers: dict[str, object]
    saved: tuple[str, ...]
    wanted: tuple[str, ...]


def track(call: Call, wanted: tuple[str, ...]) -> tuple[Tensor, Tensor]:
    """Runs `call`. Its output and LSE pass gradients to the arguments `wanted`."""
    tensors = {name: value for name, value in call.arguments.items() if isinstance(value, Tensor)}
    numbers = {name: value for name, value in call.arguments.items() if name not in tensors}
    launch = Backward(call.recipe(), call.deterministic, numbers, ("out", *_passes.SAVED_VECTORS, *tensors), wanted)

    def run() -> list[Tensor]:
        results = _passes.forward(launch.recipe, call.arguments, _passes.SAVED_VECTORS, call.deterministic)
        return [*results, *tensors.values()]

    inputs = [tensors[name] for name in wanted]
    results: tuple[Tensor, Tensor] = Attention.apply(launch, run, *inputs)  # type: ignore[no-untyped-call]
    return results


class Attention(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, launch: Backward, run: Callable[[], Sequence[Tensor]], *inputs: Tensor
    ) -> tuple[Tensor, Tensor]:
        """`run` launches the forward pass, and gives the tensors `launch.saved`: first the output and the LSE."""
        saved = run()
        ctx.launch = launch
        ctx.save_for_backward(*saved)
        ctx.set_materialize_grads(False)
        return saved[0], saved[1]

    @staticmethod
    def backward(ctx: Any, d_out: Tensor | None, d_lse: Tensor | None) -> tuple[Tensor | None, ...]:
        launch: Backward = ctx.launch
        if d_out is None and d_lse is None:
            return (None,) * (2 + len(launch.wanted))
        saved = ctx.saved_tensors
        if torch.is_grad_enabled():
            return None, None, *AttentionGradients.apply(launch, d_out, d_lse, *saved)  # type: ignore[no-untyped-call]
        return None, None, *_gradients(launch, d_out, d_lse, saved)


class AttentionGradients(torch.autograd.Function):
    """The backward pass under `create_graph=True`. Without this node, its own gradients would silently be zero."""

    @staticmethod
    def forward(
        ctx: Any, launch: Backward, d_out: Tensor | None, d_lse: Tensor | None, *saved: Tensor
    ) -> tuple[Tensor, ...]:
        return tuple(_gradients(launch, d_out, d_lse, saved))

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> NoReturn:
        refuse_double_backward()


class WithoutGradient(torch.autograd.Function):
    """A call over a KV cache, whose inputs require gradients. Without this node, they would silently get none."""

    @staticmethod
    def forward(ctx: Any, run: Callable[[], Sequence[Tensor]], *inputs: Tensor) -> tuple[Tensor, ...]:
        return tuple(run())

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> NoReturn:
        raise GradientError(NO_CACHE_GRADIENT)


def refuse_double_backward() -> NoReturn:
    raise GradientError(
        "attnc's attention has no double backward: its gradients cannot be differentiated. "
        "Detach them, or compute them without create_graph=True"
    )


def _gradients(launch: Backward, d_out: Tensor | None, d_lse: Tensor | None, saved: tuple[Tensor, ...]) -> list[Tensor]:
    arguments = dict(zip(launch.saved, saved, strict=True), **launch.numbers)
    return _passes.backward(launch.recipe, arguments, d_out, d_lse, launch.wanted, launch.deterministic)
