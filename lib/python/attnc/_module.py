"""Source files as Python objects."""

import os
from typing import Any

from attnc._errors import Error
from attnc._instance import Instances
from attnc._kernel import Kernel
from attnc._program import Function, Program


class Module:
    """A source file. Its attributes are the kernels that it defines or imports, and the functions that it defines.

    A function that it imports is given to a kernel by name, as in `mask="causal"`.
    """

    def __init__(self, program: Program) -> None:
        self.__program = program
        kernels, functions = program.contents()
        vars(self).update({name: Kernel(Instances(program, name)) for name in kernels})
        vars(self).update({name: Function(program, name) for name in functions})

    def __getattr__(self, name: str) -> Any:
        """Asks the compiler for an imported kernel, as the program's contents do not list those."""
        if name.startswith("_"):
            raise AttributeError(name)
        instances = Instances(self.__program, name)
        try:
            instances.define({})
        except Error as error:
            defined = ", ".join(member for member in vars(self) if not member.startswith("_")) or "nothing"
            raise AttributeError(f"{self.__program.name} does not define '{name}'; it has {defined}") from error
        return vars(self).setdefault(name, Kernel(instances))

    def __repr__(self) -> str:
        return f"<attnc.Module {self.__program.name}>"


def load(path: str | os.PathLike[str]) -> Module:
    """Parses a `.attn` file. Each kernel is checked and compiled on first use."""
    return Module(Program(os.fspath(path), None))


def compile(source_text: str, name: str | os.PathLike[str] = "<string>") -> Module:
    """Parses source text as if it were the file `name`: diagnostics cite it, and imports are looked for beside it."""
    return Module(Program(os.fspath(name), source_text))
