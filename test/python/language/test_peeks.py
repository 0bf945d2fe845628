"""al.peek and al.gathers."""

import pytest
import torch

from sources import kernels

NONE = -99


@pytest.mark.parametrize(
    ("f", "rows", "expected"),
    [
        ("distance", 40, [(39 + 50 - 40 - 5) * 3 + 7, False]),
        ("near", 26, [True, False]),
        ("near", 27, [False, False]),
        ("hashed", 40, [NONE, False]),
        ("halved", 40, [NONE, False]),
        ("by_scalar", 40, [NONE, False]),
        ("by_position", 40, [NONE, True]),
    ],
)
def test_what_is_seen(memory, f, rows, expected):
    y = memory.output(2, dtype=torch.int64)
    kernels("peeks").look(x=memory.integers(0, 9, rows, 50), y=y, f=f)
    assert y.tolist() == expected
