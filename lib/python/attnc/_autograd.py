"""Puts an eager attention call in autograd's graph."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

import torch
from torch import Tensor

from attnc import _passes
from attnc._errors import GradientError
from attnc._generated import Recipe

if TYPE_CHECKING:
    from attnc._call import Call


class _Backward(NamedTuple):
    """All of a backward launch but its tensors. Autograd holds those, to notice changes and to free them in time."""

    recipe: Recipe
    deterministic: bool
    numbers: dict[str, object]
    saved: tuple[str, ...]
    wanted: tuple[str, ...]


def track(call: Call, wanted: tuple[str, ...]) -> tuple[Tensor, Tensor]:
    """Runs `call`. Its output and LSE pass gradients to the arguments `wanted`."""
    inputs = [call.arguments[name] for name in wanted]
    results: tuple[Tensor, Tensor] = Attention.apply(call, wanted, *inputs)  # type: ignore[no-untyped-call]
    return results


class Attention(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, call: Call, wanted: tuple[str, ...], *inputs: Tensor) -> tuple[Tensor, Tensor]:
        recipe = call.recipe()
        out, lse, lse_rest = _passes.forward(recipe, call.arguments, _passes.SAVED_VECTORS, call.deterministic)
        tensors, numbers = {"out": out, "lse": lse, "lse_rest": lse_rest}, {}
        for name, value in call.arguments.items():
            if isinstance(value, Tensor):
                tensors[name] = value
            else:
                numbers[name] = value
        ctx.launch = _Backward(recipe, call.deterministic, numbers, tuple(tensors), wanted)
        ctx.save_for_backward(*tensors.values())
        ctx.set_materialize_grads(False)
        return out, lse

    @staticmethod
    def backward(ctx: Any, d_out: Tensor | None, d_lse: Tensor | None) -> tuple[Tensor | None, ...]:
        launch: _Backward = ctx.launch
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
        ctx: Any, launch: _Backward, d_out: Tensor | None, d_lse: Tensor | None, *saved: Tensor
    ) -> tuple[Tensor, ...]:
        return tuple(_gradients(launch, d_out, d_lse, saved))

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> NoReturn:
        refuse_double_backward()


def refuse_double_backward() -> NoReturn:
    raise GradientError(
        "attnc's attention has no double backward: its gradients cannot be differentiated. "
        "Detach them, or compute them without create_graph=True"
    )


def _gradients(
    launch: _Backward, d_out: Tensor | None, d_lse: Tensor | None, saved: tuple[Tensor, ...]
) -> list[Tensor]:
    arguments = dict(zip(launch.saved, saved, strict=True), **launch.numbers)
    return _passes.backward(launch.recipe, arguments, d_out, d_lse, launch.wanted, launch.deterministic)
