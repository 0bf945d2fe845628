"""Repeats an attention call with none of its checks, tracing and look-ups.

The second time that a call has some fingerprint, it is watched. If all that it does is to take views, allocate its
results and launch one kernel, later calls with that fingerprint just allocate and launch.
"""

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from attnc import _generated
from attnc._autograd import Attention, Backward
from attnc._fingerprint import OpaqueError, fingerprint
from attnc._launch import Relaunch, watch
from attnc._proxies import Row, Traced

_MOST_FINGERPRINTS = 1024

_QUERIES = frozenset(
    {"shape", "ndim", "dtype", "device", "is_cuda", "is_cpu", "is_nested", "requires_grad", "itemsize", "size", "dim"}
    | {"stride", "numel", "data_ptr", "is_floating_point", "__len__"}
)
_VIEWS = frozenset({"__getitem__", "expand", "permute", "squeeze", "transpose", "unbind", "unsqueeze", "view"})
_ALLOCATIONS = frozenset({"empty_strided", "new_empty", "new_empty_strided"})

_Replay = Callable[[list[Tensor]], Any]


def replayable(entry: Callable[..., Any]) -> Callable[[tuple[Any, ...], dict[str, Any]], Any]:
    # Where there is no replay, whether the next call is to be watched.
    known: dict[object, _Replay | bool] = {}
    # Torch has no public way to ask for its modes.
    dispatch_modes, function_modes = torch._C._len_torch_dispatch_stack, torch._C._len_torch_function_stack
    grad, autocast = torch.is_grad_enabled, torch._C._is_any_autocast_enabled
    deterministic, transformed = torch._C._get_deterministic_algorithms, torch._C._are_functorch_transforms_active

    def call(arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        tensors: list[Tensor] = []
        key = None
        if not (dispatch_modes() or function_modes() or transformed()):
            try:
                parts = fingerprint((*arguments, *keywords.values()), tensors)
                key = parts, *keywords, grad(), deterministic(), autocast() and _autocast_types()
            except (OpaqueError, RuntimeError):
                pass
        replay = known.get(key, False) if key else False
        if replay is False:
            if key and key not in known:
                if len(known) >= _MOST_FINGERPRINTS:
                    known.clear()
                known[key] = True
            return entry(*arguments, **keywords)
        if replay is not True:
            result = replay(tensors)
            return entry(*arguments, **keywords) if result is None else result
        watcher = _Watcher(tensors)
        watch.listener = watcher.note_launch
        try:
            with watcher:
                result = entry(*arguments, **keywords)
        finally:
            watch.listener = None
        known[key] = watcher.make_replay(result) or False
        return result

    return call


def _autocast_types() -> tuple[object, ...]:
    return tuple([torch.is_autocast_enabled(kind) and torch.get_autocast_dtype(kind) for kind in ("cpu", "cuda")])


class _Place(NamedTuple):
    """So many bytes into the call's tensors, followed by those that it allocates."""

    source: int
    offset: int


class _Watcher(TorchFunctionMode):
    """Follows where each tensor of a call comes from."""

    def __init__(self, inputs: list[Tensor]) -> None:
        super().__init__()
        self.inputs = len(inputs)
        self.sources = [*inputs]
        # As keys, tensors compare by identity.
        self.origins = {tensor: number for number, tensor in enumerate(inputs)}
        self.launches: list[tuple[Relaunch, dict[str, Tensor]]] = []
        self.plain = True

    def __torch_function__(
        self, func: Any, types: object, args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any:
        result = func(*args, **(kwargs or {}))
        name = getattr(func, "__name__", "")
        name = func.__self__.__name__ if name == "__get__" else name
        if name in _ALLOCATIONS:
            self.origins[result] = len(self.sources)
            self.sources.append(result)
        elif (name in _VIEWS and not isinstance(result, (Traced, Row))) or (name == "flatten" and result._is_view()):
            for view in result if isinstance(result, tuple) else (result,):
                self.plain &= view.ndim > 0 and args[0] in self.origins and not _holds_data(args[1:])
                self.origins.setdefault(view, self.origins.get(args[0], 0))
        else:
            self.plain &= name in _QUERIES or isinstance(result, (Traced, Row))
        return result

    def note_launch(self, launch: Relaunch, tensors: dict[str, Tensor]) -> None:
        self.launches.append((launch, tensors))

    def locate(self, tensor: Tensor) -> _Place:
        source = self.origins[tensor]
        return _Place(source, tensor.data_ptr() - self.sources[source].data_ptr())

    def make_replay(self, result: Any) -> _Replay | None:
        """The replay gives None if the call has to be made in full after all."""
        returned: list[Tensor | None] = [*result] if type(result) is tuple else [result]
        results = [each for each in returned if each is not None]
        if not self.plain or len(self.launches) != 1 or not all(isinstance(each, Tensor) for each in results):
            return None
        launch, arguments = self.launches[0]
        if not all(each in self.origins and each.numel() for each in (*arguments.values(), *results)):
            return None
        places = {name: self.locate(each) for name, each in arguments.items()}

        # The workspace is the launch's own affair. A result is allocated in the form in which it is returned.
        made = {source: self.sources[source] for source, _ in places.values() if source >= self.inputs}
        for each in results:
            source, offset = self.locate(each)
            if source not in made or offset or each.numel() != made[source].numel() or each.dtype != made[source].dtype:
                return None
            made[source] = each
        numbers = {source: number for number, source in enumerate([*range(self.inputs), *made])}
        forms = [(each.shape, each.stride(), each.dtype) for each in made.values()]
        starts = [(numbers[source], offset) for source, offset in places.values()]
        picks = [None if each is None else numbers[self.origins[each]] for each in returned]
        # A tensor that was given twice counts as the later one.
        twins = [(number, self.origins[each]) for number, each in enumerate(self.sources[: self.inputs])]
        twins = [pair for pair in twins if pair[0] != pair[1]]
        device, allocate, latest = results[0].device, torch.empty_strided, _generated.latest.call
        single = None if type(result) is tuple else picks[0]

        def run(tensors: list[Tensor], /) -> None:
            for shape, strides, dtype in forms:
                tensors.append(allocate(shape, strides, dtype=dtype, device=device))
            launch([tensors[number].data_ptr() + offset for number, offset in starts])
            _generated.latest.call = latest

        if results[0].requires_grad:
            if any(each is not self.sources[self.origins[each]] for each in (*arguments.values(), *results)):
                return None
            backward: Backward = results[0].grad_fn.launch  # type: ignore[union-attr]
            run = _tracked(run, backward, {name: numbers[source] for name, (source, _) in places.items()})

        def replay(tensors: list[Tensor]) -> Any:
            for first, second in twins:
                if tensors[first] is not tensors[second]:
                    return None
            run(tensors)
            return tuple([None if n is None else tensors[n] for n in picks]) if single is None else tensors[single]

        return replay


def _holds_data(values: Sequence[object]) -> bool:
    """Whether a subscript is more than numbers and slices of them."""
    return any(
        _holds_data(x if isinstance(x, tuple) else (x.start, x.stop, x.step))
        if isinstance(x, (tuple, slice))
        else isinstance(x, (Tensor, list, bool))
        for x in values
    )


def _tracked(
    run: Callable[[list[Tensor]], None], backward: Backward, numbers: Mapping[str, int]
) -> Callable[[list[Tensor]], None]:
    """`run` within autograd's graph."""
    out, lse = numbers["out"], numbers["lse"]
    saved = operator.itemgetter(*[numbers[name] for name in backward.saved])
    wanted = [numbers[name] for name in backward.wanted]
    # What Function.apply adds to this is for the transforms of torch.func, which are never replayed.
    apply: Any = super(torch.autograd.Function, Attention).apply

    def tracked(tensors: list[Tensor]) -> None:
        def forward() -> Any:
            run(tensors)
            return saved(tensors)

        tensors[out], tensors[lse] = apply(backward, forward, *[tensors[number] for number in wanted])

    return tracked
