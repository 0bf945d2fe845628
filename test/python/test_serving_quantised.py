"""Quantised caches, inputs and outputs."""

import pytest
import torch

from calls import BF16
from numerics import assert_equal
from serving_case import Step, rotary_tables

FORMATS = ["int8", "fp8", "int4"]
CACHED, NEW = [0, 150, 400, 61, 30], [70, 17, 1, 5, 0]


@pytest.mark.parametrize(("dtype", "page", "layout"), [(BF16, 16, "NHD"), (torch.float16, 64, "HND")], ids=str)
@pytest.mark.parametrize("cache_format", FORMATS)
def test_mixed_batch(memory, cache_format, dtype, page, layout):
    step = Step(memory, CACHED, NEW, page=page, layout=layout, dims=(128, 128), dtype=dtype, cache_format=cache_format)
    step.check(**rotary_tables(memory, 401, 128, dtype) if dtype == BF16 else {})


@pytest.mark.parametrize(
    ("cache_format", "page", "dims"), [("int8", None, (64, 256)), ("fp8", 5, (72, 40)), ("int4", 1, (64, 96))], ids=str
)
def test_other_shapes(memory, cache_format, page, dims):
    Step(memory, CACHED, NEW, page=page, heads=(9, 3), dims=dims, cache_format=cache_format).check(softcap=5.0)


@pytest.mark.parametrize("dtype", [BF16, torch.float16], ids=str)
@pytest.mark.parametrize("cache_format", FORMATS)
def test_every_number_is_stored_by_the_formula(cpu, cache_format, dtype):
    numbers = torch.arange(2**16, dtype=torch.int32).to(torch.int16).view(dtype).nan_to_num(0.0)
    step = Step(cpu, [0] * 64, [16] * 64, heads=(1, 1), dtype=dtype, cache_format=cache_format)
    step.v.copy_(numbers.view_as(step.v))
    step.run()
    codec = step.codecs[1]
    assert_equal(step.caches[1][:64, :16].flatten(0, 1), codec.pack(codec.codes(step.v)))


@pytest.mark.parametrize(("dtype", "page", "layout"), [(BF16, 16, "NHD"), (torch.float16, 64, "HND")], ids=str)
@pytest.mark.parametrize("cache_format", ["int8", "fp8"])
def test_every_byte_is_read_exactly(memory, cache_format, dtype, page, layout):
    step = Step(
        memory,
        [1],
        [1],
        page=page,
        layout=layout,
        heads=(2, 2),
        dims=(128, 128),
        dtype=dtype,
        cache_format=cache_format,
        appends=False,
    )
    codes = torch.arange(256, device=memory.device).byte()
    if cache_format == "fp8":
        codes[codes & 0x7F == 0x7F] = 0
    step.caches[1][step.places(0, 0, 1)] = codes.view(2, 128)
    step.codecs[1].dequant.fill_(1)
    assert_equal(step.run()[0][0], step.codecs[1].values(codes.view(2, 128)))


def test_cache_of_torchs_fp8_type(cpu):
    step = Step(cpu, CACHED, NEW, page=16, cache_format="fp8")
    out, _ = step.check()
    step.caches = [cache.view(torch.float8_e4m3fn) for cache in step.caches]
    assert_equal(step.run()[0], out)


def test_int32_input_with_scales_and_bias(memory):
    step = Step(memory, CACHED, NEW, page=16, cache_format="int8")
    qkv = memory.integers(-2000, 2000, sum(NEW), 8, 64)
    # These make each product and sum exact in f32.
    scales, bias = (
        memory.place(torch.randint(1, 16, (8, 64)) / 2**14),
        memory.place(torch.randint(-64, 64, (8, 64)) / 128, BF16),
    )
    step.q, step.k, step.v = (qkv * scales + bias).to(BF16).split([4, 2, 2], 1)
    step.check(qkv=qkv.split([4, 2, 2], 1), qkv_scales=scales, qkv_bias=bias)


@pytest.mark.parametrize(
    ("out_format", "cache_format", "adjusted"), [("int8", None, True), ("fp8", "int4", True), ("fp8", None, False)]
)
def test_quantised_output(memory, out_format, cache_format, adjusted):
    step = Step(memory, CACHED, NEW, page=16, cache_format=cache_format)
    plain, _ = step.check()
    shift, smooth = memory.normal(4, 64, dtype=BF16), memory.normal(4, 64, dtype=BF16)
    keywords = {"out_shift": shift, "out_smooth": smooth} if adjusted else {}
    out, _ = step.run(out_format=out_format, out_scale=0.4, **keywords)
    x = ((plain + shift) * smooth if adjusted else plain).float()
    if out_format == "int8":
        assert_equal(out, (127 * x * 0.4).round().clamp(-127, 127).to(torch.int8))
    else:
        assert out.dtype == torch.float8_e4m3fn
        assert_equal(out.float(), (448 * x * 0.4).clamp(-448, 448).to(out.dtype).float())
