"""Puts an attention call in autograd's graph."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

import torch
from torch import Tensor

from attnc._errors import GradientError
from attnc._generated import Recipe
from attnc._layout import new_dense, suits_tma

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
        out, lse, lse_rest = call.launch(recipe, ("lse", "lse_rest"))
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
        raise GradientError(
            "attnc's attention has no double backward: its gradients cannot be differentiated. "
            "Detach them, or compute them without create_graph=True"
        )


def _gradients(
    launch: _Backward, d_out: Tensor | None, d_lse: Tensor | None, saved: tuple[Tensor, ...]
) -> list[Tensor]:
    tensors = dict(zip(launch.saved, saved, strict=True))
    if d_out is None:
        d_out = torch.zeros_like(tensors["out"])
    elif not suits_tma(d_out):
        d_out = torch.empty_like(tensors["out"]).copy_(d_out)
    given = {"d_out": d_out} if d_lse is None else {"d_out": d_out, "d_lse": d_lse}
    gradients = {f"d_{name}": _new_gradient(name, tensors[name]) for name in launch.wanted}
    kernel = launch.recipe.backward(launch.deterministic or torch.are_deterministic_algorithms_enabled())
    kernel(**tensors, **launch.numbers, **given, **gradients)
    # Autograd converts each to the type of its tensor.
    return list(gradients.values())


def _new_gradient(name: str, tensor: Tensor) -> Tensor:
    """The kernel writes the gradients of q, k and v whole, and adds to the others in f32."""
    if name in ("q", "k", "v"):
        return new_dense(tensor, tuple(tensor.shape))
    return tensor.new_zeros(tensor.shape, dtype=torch.float32)
