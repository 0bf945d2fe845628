"""The `--try` option: other constexprs and schedules for the kernel under test."""

from dataclasses import dataclass

import attnc


@dataclass(frozen=True)
class Candidate:
    text: str
    constexprs: dict[str, str]
    schedule: str

    def apply(self, kernel: attnc.Kernel) -> attnc.Kernel:
        return kernel.specialize(**self.constexprs).with_schedule(self.schedule)


def parse_candidate(text: str) -> Candidate:
    """Reads "BM=192,BN=128;stages=3,pingpong=0". Either side of the semicolon may be empty."""
    definitions, _, schedule = text.partition(";")
    constexprs = {}
    for definition in filter(str.strip, definitions.split(",")):
        name, _, value = (part.strip() for part in definition.partition("="))
        if not name.isidentifier() or not value:
            raise ValueError(f"expected NAME=VALUE in '{text}', not '{definition}'")
        constexprs[name] = value
    return Candidate(text, constexprs, schedule.strip())
