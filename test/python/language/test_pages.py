"""al.paged and al.num_sms."""

import pytest
import torch

from numerics import assert_equal
from sources import kernels

TABLE = [[3, 0, 4], [1, 5, -1]]


def locate(size, length, b, position):
    """The page and the slot, or None. There are 5 pages."""
    entry, slot = divmod(position, size)
    return (TABLE[b][entry], slot) if position < length and entry < 3 and 0 <= TABLE[b][entry] < 5 else None


@pytest.mark.parametrize(("size", "lengths"), [(1, [2, 9]), (7, [-3, 0, 10, 21, 99])])
def test_loads_and_stores(memory, size, lengths):
    table = memory.place(TABLE, torch.int32)
    for length in lengths:
        pages, out, x = memory.normal(5, size, 8), memory.output(2, 30, 8), memory.normal(2, 30, 8)
        loaded, stored = torch.zeros_like(out), pages.clone()
        for b, position in torch.cartesian_prod(torch.arange(2), torch.arange(30)).tolist():
            if place := locate(size, length, b, position):
                loaded[b, position], stored[place] = pages[place], x[b, position]
        kernels("pages").read(pages=pages, table=table, length=length, out=out, SIZE=size)
        kernels("pages").write(pages=pages, table=table, length=length, x=x, SIZE=size)
        assert_equal(out, loaded)
        assert_equal(pages, stored)


@pytest.mark.parametrize(("size", "rows", "start"), [(16, 128, 0), (96, 64, 0), (16, 16, 0), (2, 32, 0), (16, 64, 5)])
def test_pages_as_an_operand(memory, size, rows, start):
    count = 192 // size
    x, pages = (memory.integers(-3, 4, *shape, dtype=torch.float16) for shape in ((150, 300), (count, size, 64)))
    order, out = torch.randperm(count), memory.output(150, 64)
    table = memory.place([*order.tolist(), count, -1], torch.int32)
    kernels("pages").multiply(
        x=x, pages=pages, table=table, start=start, out=out, SIZE=size, BM=rows, SHIFTED=start > 0
    )
    assert_equal(out, x[:, : 192 - start].float() @ pages[order].flatten(0, 1)[start:].float())


def test_number_of_multiprocessors(memory):
    out = memory.place([0], torch.int32)
    kernels("pages").count_sms(out=out)
    assert out.item() == (torch.cuda.get_device_properties(out.device).multi_processor_count if out.is_cuda else 4)
