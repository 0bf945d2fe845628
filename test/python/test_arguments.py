"""A wrong call names the argument at fault and writes nothing."""

from functools import partial

import pytest
import torch

import attnc
from attention_case import AttentionCase
from sources import kernels


def assert_refused(case, message, error=attnc.ArgumentError, kernel=attnc.library.attention, **changes):
    with pytest.raises(error, match=rf"\b{message}\b"):
        case.run(kernel, **{"mask": None, **changes})
    assert case.out.isnan().all()


@pytest.fixture
def case(memory):
    return AttentionCase(memory, 20, 30, heads=4)


WRONG_TENSORS = {
    "type": lambda x: x.to(torch.float16),
    "f64": lambda x: x.double(),
    "complex": lambda x: x.to(torch.complex64),
    "rank": lambda x: x[0],
    "batch": lambda x: torch.cat([x, x]),
    "last-axis": lambda x: x[..., :16],
    "meta": lambda x: x.to("meta"),
    "sparse": lambda x: x.to_sparse(),
    "number": lambda x: 1.0,
    "list": lambda x: [1.0],
    "numpy": lambda x: x.float().cpu().numpy(),
    "missing": lambda x: None,
}


@pytest.mark.parametrize("name", ["k", "out"])
@pytest.mark.parametrize("fault", WRONG_TENSORS)
def test_wrong_tensor(case, name, fault):
    error = attnc.Error if fault == "missing" else attnc.ArgumentError
    assert_refused(case, name, error, **{name: WRONG_TENSORS[fault](case.tensors[name])})


def test_omitted_tensor(case):
    case.v = None
    assert_refused(case, "v")


def test_sizes_that_disagree(case):
    assert_refused(case, "v", v=case.v[:, :, :29])


def test_wrong_optional_tensor(case):
    assert_refused(case, "lse", lse=case.lse[:, :, :19])


def test_failed_requirement(case):
    assert_refused(case, "must be a multiple", k=case.k[:, :3], v=case.v[:, :3])


@pytest.mark.parametrize("value", ["0.1", torch.float32, 1j, 2**64], ids=["string", "dtype", "complex", "huge"])
def test_wrong_scalar(case, value):
    assert_refused(case, "scale", scale=value)


def test_tensor_for_a_scalar(case):
    assert_refused(case, "scale", scale=case.lse)


@pytest.mark.parametrize("width", [None, 1.5, 2**31], ids=["missing", "fraction", "too-wide"])
def test_wrong_lifted_parameter(case, width):
    given = {} if width is None else {"width": width}
    assert_refused(case, "width", kernel=kernels("variants").attend, mask="window", **given)


@pytest.mark.parametrize("value", [1, None])
def test_unknown_keyword(case, value):
    assert_refused(case, "temperature", attnc.Error, temperature=value)


def test_tensor_for_a_constexpr(case):
    assert_refused(case, "BN", attnc.Error, BN=case.q)


def test_python_function_for_a_constexpr(case):
    assert_refused(case, "mask", mask=lambda b, h, i, j: j <= i)


def test_unknown_name_in_a_constexpr(case):
    assert_refused(case, "casual", attnc.Error, mask="casual")


def test_tensors_on_two_devices(gpu):
    case = AttentionCase(gpu, 20, 30)
    assert_refused(case, "v", v=case.v.cpu())


LAYOUTS = {
    "address": lambda make, rows: make(rows, 65)[..., 1:],
    "rows": lambda make, rows: make(rows, 65).contiguous()[..., :64],
    "step": lambda make, rows: make(rows, 128)[..., ::2],
    "transposed": lambda make, rows: make(64, rows).mT,
}


@pytest.mark.parametrize("names", ["q", "k", "v", "out", "q k v out"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_strides_and_alignment(memory, names, layout):
    case = AttentionCase(memory, 150, 300)
    for name in names.split():
        make = partial(memory.output if name == "out" else memory.normal, 1, 2, dtype=torch.bfloat16)
        setattr(case, name, LAYOUTS[layout](make, getattr(case, name).shape[2]))
    case.run().check()
