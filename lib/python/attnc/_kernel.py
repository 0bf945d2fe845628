"""The callable that stands for a kernel."""

import dataclasses
from collections.abc import Mapping
from typing import Any, Literal, Self

from attnc._arguments import Arguments, by_name
from attnc._errors import ArgumentError
from attnc._instance import Instance, Instances
from attnc._native import Evaluation

_EVALUATIONS = {evaluation.name.lower(): evaluation for evaluation in Evaluation}


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Kernel:
    """An `@al.kernel`. It is compiled by the first call with each choice of constexprs and optional tensors.

    A constexpr is a number, a bool, None, a torch dtype, a function of the same module, or a string that holds an
    expression of the language. The methods that return a Kernel leave this one unchanged and share its cache.
    """

    _instances: Instances
    _constexprs: Mapping[str, object] = dataclasses.field(default_factory=dict)
    _schedule: str | None = None
    _evaluation: Evaluation = Evaluation.SOURCE

    def __call__(self, /, *positional: object, **keywords: object) -> None:
        """Launches on torch's current stream for CUDA tensors, and runs the evaluator for CPU tensors.

        Positional arguments follow the order of `signature`. Autograd does not see the call.
        """
        if positional:
            keywords = by_name(self._defined().argument_names, positional, keywords)
        keywords = {**self._constexprs, **keywords}
        instance = self._instances.for_call(keywords)
        arguments = Arguments({name: value for name, value in keywords.items() if name not in instance.constants})
        if arguments.on_gpu:
            instance.artifact(self._schedule).launch(arguments)
        else:
            instance.evaluate(arguments, self._evaluation)

    def specialize(self, /, **constexprs: object) -> Self:
        """This kernel with other defaults for its constexprs. They are checked on first use."""
        return dataclasses.replace(self, _constexprs={**self._constexprs, **constexprs})

    def with_schedule(self, schedule: str | None) -> Self:
        """This kernel with fields of its GPU schedule pinned, as in "stages=3,pingpong=0"."""
        return dataclasses.replace(self, _schedule=schedule or None)

    def with_evaluation(self, evaluation: Literal["source", "every_tile", "optimized"]) -> Self:
        """This kernel with another way of running on CPU tensors.

        "source" runs the program as written, "every_tile" also visits the tiles in which the mask keeps nothing, and
        "optimized" runs the program after the tile passes.
        """
        if evaluation not in _EVALUATIONS:
            raise ArgumentError(f"unknown evaluation {evaluation!r}; choose from {', '.join(_EVALUATIONS)}")
        return dataclasses.replace(self, _evaluation=_EVALUATIONS[evaluation])

    @property
    def name(self) -> str:
        return self._instances.name

    @property
    def source(self) -> str | None:
        """The text of the kernel's module, unless that was loaded from a file."""
        return self._instances.program.text

    @property
    def signature(self) -> dict[str, Any]:
        """Its "arguments" give the name, type and shape of each run-time argument, and whether it is written."""
        return self._defined().signature()

    def ptx(self) -> str:
        """The artifact. It takes every optional tensor that was not specialised to None. This needs no GPU."""
        return self._defined().compile(self._schedule).ptx

    def explain(self) -> str:
        """What the compiler decided for `ptx()`, and why."""
        return self._defined().compile(self._schedule).explanation

    def _defined(self) -> Instance:
        return self._instances.define(self._constexprs)

    def __repr__(self) -> str:
        constexprs = ", ".join(f"{name}={value!r}" for name, value in self._constexprs.items())
        return f"<attnc.Kernel {self.name}({constexprs}) of {self._instances.program.name}>"
