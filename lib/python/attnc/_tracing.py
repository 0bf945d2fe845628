"""Turns Python mask, bias and score functions into functions of the language.

A function is traced on every call that is not replayed, so nothing that it captures can go stale.
"""

import functools
import inspect
import operator
import sys
import traceback
import warnings
from collections.abc import Callable
from typing import Any

from attnc._errors import TraceError
from attnc._operations import BOOL, FLOAT, INT, Scalar, to_kind
from attnc._proxies import Traced, as_scalar
from attnc._rewrites import explain
from attnc._variant import Body

_POSITIONS = [Scalar(name, INT, least=0) for name in "bhij"]


def trace(body: Body, function: Callable[..., object]) -> None:
    """Adds what `function` computes to the terms of `body`."""
    import torch

    if body.role != "mask" and torch.is_grad_enabled():
        body.observer = _check_autograd
    parameters = _POSITIONS
    if body.role == "score":
        parameters = [Scalar(body.terms[-1] if body.terms else "s", FLOAT), *_POSITIONS]
    try:
        result = as_scalar(body, function(*[Traced(body, parameter) for parameter in parameters]))
    except TraceError as error:
        problem = explain(str(error), _user_frame(error))
        raise TraceError(f"argument '{body.role}': {problem}").with_traceback(error.__traceback__) from None
    except TypeError:
        _check_signature(body.role, function, len(parameters))
        raise

    if body.role == "mask" and result.kind != BOOL:
        raise TraceError("argument 'mask' must return a bool, not a number. Compare it, or pass it as 'bias'")
    if body.role != "mask" and result.kind == BOOL:
        raise TraceError(f"argument '{body.role}' must return a number, not a bool. Convert it, or pass it as 'mask'")
    body.terms.append(result.text if body.role == "mask" else to_kind(body, result, FLOAT).text)


def _check_autograd() -> None:
    if not sys.modules["torch"].is_grad_enabled():
        warnings.warn(
            "attnc differentiates each operation of a score or bias function. It uses neither the backward of an "
            "autograd.Function nor torch.no_grad; to stop a gradient, write x.detach()",
            stacklevel=1,
        )


def _user_frame(error: Exception) -> traceback.FrameSummary | None:
    """The innermost frame that belongs to neither attnc nor torch."""
    frames = zip(traceback.walk_tb(error.__traceback__), traceback.extract_tb(error.__traceback__), strict=False)
    for (frame, _), summary in reversed(list(frames)):
        if frame.f_globals.get("__name__", "").partition(".")[0] not in ("attnc", "torch"):
            return summary
    return None


def _check_signature(role: str, function: Callable[..., object], count: int) -> None:
    try:
        inspect.signature(function).bind(*range(count))
    except TypeError as error:
        expected = "s, b, h, i, j" if role == "score" else "b, h, i, j"
        raise TraceError(f"argument '{role}' must be a function of ({expected}): {error}") from None
    except ValueError:
        # It is a builtin that does not tell its signature.
        return


def and_masks(*masks: Callable[..., Any]) -> Callable[..., Any]:
    """The mask function that keeps what all of `masks` keep."""
    return _combine(masks, operator.and_) if masks else lambda b, h, i, j: i >= 0


def or_masks(*masks: Callable[..., Any]) -> Callable[..., Any]:
    """The mask function that keeps what any of `masks` keeps."""
    return _combine(masks, operator.or_) if masks else lambda b, h, i, j: i < 0


def _combine(masks: tuple[Callable[..., Any], ...], join: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    for mask in masks:
        if not callable(mask):
            raise TraceError(f"argument 'masks' must hold functions of (b, h, i, j), not {type(mask).__name__}")
    return lambda b, h, i, j: functools.reduce(join, [mask(b, h, i, j) for mask in masks])
