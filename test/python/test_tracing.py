"""Python functions as masks, biases and scores: what they mean, what is compiled into them, and what is refused."""

import math
import subprocess
import sys

import numpy as np
import pytest
import torch
from torch.nn.attention import flex_attention

import attnc
from numerics import assert_attention, assert_close, positions

TABLE = torch.arange(60.0).view(3, 20).sin()
CUBE = torch.arange(120, dtype=torch.int16).view(2, 3, 20)
ORDER = torch.arange(20).flip(0) - 3
THREE, HALF = torch.tensor(3), torch.tensor(0.5)
TWO, YES = 2, True


def inputs(memory, q_len=150, kv_len=150, batch=2):
    return [memory.normal(batch, 2, length, 64, dtype=torch.bfloat16) for length in (q_len, kv_len, kv_len)]


def check(q, k, v, **functions):
    """The reference calls the same functions on tensors of indices."""
    out, lse = attnc.attention(q, k, v, **functions, return_lse=True)
    if score := functions.get("score"):
        functions["score"] = lambda s, *indices: score(s, *indices).to(s.dtype)
    assert_attention(out, lse, q, k, v, **functions)


def traced_values(function):
    """With one key whose score is 0, the LSE is the bias."""
    q, k = torch.zeros(2, 3, 20, 16, dtype=torch.bfloat16), torch.zeros(2, 3, 1, 16, dtype=torch.bfloat16)
    return attnc.attention(q, k, k, bias=lambda b, h, i, j: function(b, h, i).float(), return_lse=True)[1]


# `n` runs from -7 to 12, and `x` is a float of both signs.
EXPRESSIONS = [
    "n + h, 3 - n, n * b, -n, +n, abs(n), n / 4, 4 / (h + 1), torch.add(n, h, alpha=2), n.sub(h, alpha=TWO)",
    "n // 3, n // -3, n % 3, n % -3, 17 // (h + 1), 17 % (h + 2), x // 0.75, x % 0.75, divmod(n + 0, 3)[0]",
    "torch.div(n, 3), n.div(3, rounding_mode='floor'), torch.div(n, -3, rounding_mode='trunc'), n.floor_divide(TWO)",
    "x.div(0.7, rounding_mode='trunc'), n.fmod(3), x.fmod(-0.75), torch.remainder(n, 5)",
    "i.div(3, rounding_mode='trunc'), n.div(3, rounding_mode='trunc')",
    "n**2, n**TWO, 2**h, 3**i % 1000, x**2, x**TWO, 2.0**-h, (i + 1) ** 0.5, torch.pow(TWO, h), x.square()",
    "n & 6, n | 1, n ^ h, ~n, n << 2, n >> 1, 1 << h, torch.bitwise_and(n, 5), n.bitwise_not()",
    "n < 2, n <= 2, n > h, 2 >= n, n == h, n != h, torch.ge(x, 0), n.lt(TWO), x == 0",
    "(n > 0) & (h > 0), (n > 0) | (h > 0), (n > 0) ^ (h > 0), ~(n > 0), YES & (n > 0), (n > 0) | False",
    "(n > 0) + (h > 0), (n > 0) * (h > 0), (n > 0) * 2.5, (n > 0) + 1, torch.maximum(n > 0, h > 0)",
    "torch.logical_and(n, h), torch.logical_or(x, h > 0), n.logical_xor(b), torch.logical_not(n)",
    "torch.where(n > 0, n, h), torch.where(n > 0, x, 2), torch.where(n > 0, 1.5, -1), x.where(n > 0, HALF)",
    "torch.where(n > 0, h > 0, b > 0), HALF.where(n > 0, x), x.masked_fill(n > 0, 9), torch.where(n > 0, YES, False)",
    "torch.minimum(n, h), torch.max(n, h), x.maximum(HALF), n.clamp(-2, 3), n.clamp(min=0), torch.clamp(x, max=TWO)",
    "n.clamp_min(1), n.clamp_max(1), n.clip(0.5, 2.5), torch.clamp(input=n, max=4), torch.nn.functional.relu(x)",
    "x.exp(), torch.exp2(n / 4), (i + 1).log(), (i + 1).log2(), (i + 1).log10(), i.log1p(), x.expm1(), x.erf()",
    "x.tanh(), x.sigmoid(), i.sqrt(), (i + 1).rsqrt(), (i + 1).reciprocal(), torch.nn.functional.silu(x)",
    "x.floor(), x.ceil(), (n / 2).round(), x.trunc(), n.floor(), x.sign(), n.sign(), (1 / x).isinf(), (x / x).isnan()",
    "x.int(), x.long(), x.bool(), n.float(), (x / 3).half(), (x / 3).to(torch.bfloat16), (n * 30).to(torch.int8)",
    "n.to(x.dtype) / 2, x.to(n), x.to(device=n.device, dtype=torch.int32), x.type_as(n), x.to(x.device), (n > 0).int()",
    "n.new_ones(()), x.new_zeros((), dtype=torch.bool), n.new_full((), 7) + 1, torch.ones_like(x), n.new_tensor(TWO)",
    "torch.zeros_like(n, dtype=torch.float32), torch.full_like(x, 2.5).exp(), (n.new_ones(()) + 1).float()",
    "THREE + n, THREE - n, THREE * x, THREE / (h + 1), THREE // (h + 1), THREE % (h + 1), THREE**h, n - THREE",
    "THREE < n, THREE == n, THREE & n, THREE | n, THREE << h, np.float32(0.5) * n, n + np.int64(3), n * np.float64(2)",
    "TABLE[h, i], TABLE[1, i], TABLE[TWO][i], TABLE[h, -1], TABLE[h, -TWO], TABLE[h, n], TABLE[h, ORDER[i]]",
    "CUBE[b, h, i], TABLE.T[i, h], TABLE[h, THREE], TABLE.bfloat16()[h, i], (TABLE > 0)[h, i], (ORDER * 2)[i]",
    "F.gelu(x), F.gelu(x, approximate='tanh'), F.softplus(x), F.softplus(x, 2, 3), F.logsigmoid(x * 9), F.elu(x)",
    "F.elu(x, 0.5), F.leaky_relu(x), F.leaky_relu(x, 0.2), torch.ops.aten.tanh(x), torch.ops.aten.exp.default(x)",
    "TABLE[h].sum(-1), TABLE[h].mean(dim=-1), TABLE[h].amax(-1), torch.amin(TABLE[h], -1), TABLE[h, :3].prod(-1)",
    "(CUBE[b, h] == (7 * i).unsqueeze(-1)).any(dim=-1), (i.unsqueeze(-1) < CUBE[b, h]).all(-1), (TABLE[h] > 0).sum(-1)",
    "(TABLE[h] - TABLE[b]).square().sum(-1), (2 - TABLE[h] * ORDER).abs().sum(-1), (-CUBE[b, h].float()).amax(-1)",
    "torch.where(TABLE[b] > 0, x.unsqueeze(-1), TABLE[h]).sum(-1), (TABLE[h, :1] * TABLE[b]).sum(-1)",
    "n + 2**40 - 2**40, n * (TWO << 40) // 2**41, torch.where(n > 0, x, -math.inf), x.clamp(max=float('inf'))",
]


@pytest.mark.parametrize("expressions", EXPRESSIONS, ids=[text[:24] for text in EXPRESSIONS])
def test_operations_agree_with_torch(expressions):
    # Torch has no divmod.
    scope = {**globals(), "math": math, "np": np, "F": torch.nn.functional}
    function = eval(f"lambda b, h, i: (lambda n, x: ({expressions},))(i - 7, (i - 7) * 0.375)", scope)
    indices = positions(torch.empty(2, 3, 20))
    scope["divmod"] = lambda x, y: (x // y, x % y)
    expected = function(*indices)
    del scope["divmod"]
    for index, values in enumerate(expected):
        actual = traced_values(lambda b, h, i, index=index: function(b, h, i)[index])
        assert_close(actual, values.float().expand(2, 3, 20))


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda b, h, i: CUBE[b][h][i], CUBE),
        (lambda b, h, i: CUBE[b, h][i], CUBE),
        (lambda b, h, i: CUBE[:, h][b, i], CUBE),
        (lambda b, h, i: CUBE[..., i][b][h], CUBE),
        (lambda b, h, i: CUBE[b, :, i][h], CUBE),
        (lambda b, h, i: CUBE[b, 1:][0, i], CUBE[:, 1:2]),
        (lambda b, h, i: CUBE[b][-1][i], CUBE[:, 2:]),
        (lambda b, h, i: torch.dot(TABLE[h], TABLE[b]), (TABLE[:2] @ TABLE.T)[..., None]),
        (lambda b, h, i: TABLE[h] @ TABLE[0], (TABLE @ TABLE[0])[:, None]),
        (lambda b, h, i: (CUBE[b, h] + i)[-1], CUBE[..., -1:] + torch.arange(20)),
        (lambda b, h, i: sum(CUBE[b, :, i]), CUBE.sum(1, keepdim=True)),
        (lambda b, h, i: CUBE[b, h, i + 20], 0),
        (lambda b, h, i: CUBE[b, h, i - 40], 0),
    ],
)
def test_subscripts(function, expected):
    assert_close(traced_values(function), torch.as_tensor(expected).expand(2, 3, 20))


def test_documents(memory):
    ids = memory.place(torch.repeat_interleave(torch.tensor([40, 1, 90, 19])))
    check(*inputs(memory), mask=lambda b, h, i, j: (ids[i] == ids[j]) & (j <= i))


def test_neighbourhood_through_nested_helpers(memory):
    width, reach = 15, 2

    def coordinates(position):
        return position // width, position % width

    def near(b, h, i, j):
        (y, x), (key_y, key_x) = coordinates(i), coordinates(j)
        return ((y - key_y).abs() <= reach) & (torch.abs(x - key_x) <= reach)

    check(*inputs(memory), mask=near)


def test_score_bias_and_mask_together(memory):
    table, gain, prefix = memory.normal(2, 33), memory.normal(1)[0], memory.place([20, 140])
    check(
        *inputs(memory),
        score=lambda s, b, h, i, j: 5.0 * torch.tanh(s * gain / 5.0) + table[h, torch.clamp(j - i, -16, 16) + 16],
        bias=lambda b, h, i, j: torch.exp2(-(h + 1) * 8.0 / TWO) * (j - i),
        mask=lambda b, h, i, j: (j < prefix[b]) | (j <= i),
    )


def test_negative_index_counts_from_the_end(memory):
    table = memory.normal(299, dtype=torch.float16)
    check(*inputs(memory), score=lambda s, b, h, i, j: s + table[j - i])


@pytest.mark.parametrize("module", [attnc, flex_attention])
def test_combined_masks(cpu, module):
    recent = module.and_masks(lambda b, h, i, j: j <= i, lambda b, h, i, j: i - j < 9, flex_attention.noop_mask)
    check(*inputs(cpu, 40, 40), mask=module.or_masks(recent, lambda b, h, i, j: j < 2, module.or_masks()))
    check(*inputs(cpu, 40, 40), mask=module.and_masks())


def test_results_that_ignore_their_arguments(cpu):
    q, k, v = inputs(cpu, 20, 20)
    out = attnc.attention(q, k, v, mask=lambda *_: True, bias=lambda *_: 3, score=lambda *_: HALF)
    assert_attention(out, None, q, k, v, scale=0.0)


def test_new_closures_compile_nothing(memory):
    def call(n):
        length = 100 + 37 * n
        ids = memory.place(torch.rand(length).lt(0.05).cumsum(0), torch.int32)
        # The captured numbers pass through the values of the literals.
        width, gain, everything = [128, 0, 1, 2, 60][n], [2.0, 1.0, 0.0, -1.0, 0.5][n], n == 3
        check(
            *inputs(memory, length, length, batch=n % 2 + 1),
            mask=lambda b, h, i, j: (ids[i] == ids[j]) & ((i // 128 - j // 128).clamp(width, 128) <= 2) | everything,
            score=lambda s, b, h, i, j: s / 2.0 * gain,
        )

    call(0)
    before = attnc.compilations()
    for n in range(1, 5):
        call(n)
    assert attnc.compilations() == before


def test_one_function_sees_new_values(cpu):
    state = {"width": 3, "kept": torch.ones(40, dtype=torch.bool)}

    def mask(b, h, i, j):
        return (i - j <= state["width"]) & state["kept"][j]

    tensors = inputs(cpu, 40, 40)
    check(*tensors, mask=mask)
    state["width"] = 9
    state["kept"][5:20] = False
    check(*tensors, mask=mask)


def test_literals_and_constants_are_compiled_in(cpu):
    width = attnc.constant(48)

    def bias(b, h, i, j):
        return 2 * i + i // 128 + torch.clamp(j - i, -7, max=9) + TABLE[1 + h, 0] / 50.0 + j % width

    before = attnc.compilations()
    check(*inputs(cpu, 20, 20), bias=lambda *indices: bias(*indices) / 64)
    assert attnc.compilations() == before + 1
    numbers = [argument["name"] for argument in attnc.last_kernel().signature["arguments"] if "shape" not in argument]
    assert numbers == ["scale"]


def branches(b, h, i, j):
    if i > 3 and j > 3:
        return j <= i
    return j >= 0


def shown(function, **keywords):
    with pytest.raises(attnc.TraceError, match="argument 'mask'") as raised:
        attnc.attention(*torch.zeros(3, 1, 1, 16, 16, dtype=torch.float16), mask=function, **keywords)
    return str(raised.value)


@pytest.mark.parametrize(
    ("function", "line", "rewrite"),
    [
        (lambda b, h, i, j: j <= i and i - j < 8, "j <= i and", "(j <= i) & (i - j < 8)"),
        (lambda b, h, i, j: j < 4 or not j > i, "j < 4 or", "(j < 4) | ~(j > i)"),
        (lambda b, h, i, j: 0 <= i - j < 8, "0 <= i - j < 8", "(0 <= i - j) & (i - j < 8)"),
        (lambda b, h, i, j: j < i if h > 0 else j > i, "if h > 0 else", "torch.where(h > 0, j < i, j > i)"),
        (lambda b, h, i, j: j < min(i, h), "min(i, h)", "j < torch.minimum(i, h)"),
        (lambda b, h, i, j: h in (0, 2), "h in (0, 2)", "(h == 0) | (h == 2)"),
        (attnc.and_masks(branches), "if i > 3 and j > 3:", "torch.where((i > 3) & (j > 3), "),
        (lambda b, h, i, j: j < int(i / 2), "int(i / 2)", "x.long()"),
        (lambda b, h, i, j: j < math.sqrt(i), "math.sqrt(i)", "torch.exp(x) for math.exp(x)"),
        (lambda b, h, i, j: j < i.item(), "i.item()", "x for x.item()"),
        (lambda b, h, i, j: j < [4, 8][h], "[4, 8][h]", "Index a tensor"),
    ],
)
def test_control_flow_shows_the_line_and_its_rewrite(function, line, rewrite):
    message = shown(function)
    assert "test_tracing.py:" in message
    assert line in message
    quoted = next(text for text in message.splitlines() if line in text and "Python" not in text)
    assert rewrite in message.replace(quoted, "")


def test_control_flow_without_source():
    assert "x & y" in shown(eval("lambda b, h, i, j: j <= i and j > 0"))


@pytest.mark.parametrize(
    ("function", "problem"),
    [
        (lambda b, h, i, j: torch.sin(i) > 0, "torch operation 'sin'"),
        (lambda b, h, i, j: i.cumsum(0) > 0, "torch operation 'cumsum'"),
        (lambda b, h, i, j: i.add_(1) > 0, "Use 'add'"),
        (lambda b, h, i, j: i.round(decimals=2) > 0, "'round' with these arguments"),
        (lambda b, h, i, j: i - j, "must return a bool"),
        (lambda b, h, i, j: None, "got NoneType"),
        (lambda i, j: j <= i, "function of (b, h, i, j)"),
        (lambda b, h, i, j: TABLE[h] > 0, "shape [20] is used whole"),
        (lambda b, h, i, j: i > ORDER, "shape [20] is used whole"),
        (lambda b, h, i, j: torch.abs(TABLE[h]) > 0, "an index for each axis"),
        (lambda b, h, i, j: CUBE[b].sum() > 0, "only vectors of 1 to 256 elements"),
        (lambda b, h, i, j: TABLE[h].sum(1) > 0, "'dim' must be 0 or -1"),
        (lambda b, h, i, j: TABLE[h].max() > 0, "Use 'amax'"),
        (lambda b, h, i, j: (TABLE[h] > TABLE[h, :2]).any(), "lengths [2, 20] do not broadcast"),
        (lambda b, h, i, j: TABLE[h] @ TABLE[h, :1] > 0, "vectors of one length"),
        (lambda b, h, i, j: i.sum() > 0, "'sum' with these arguments"),
        (lambda b, h, i, j: torch.ops.prims.tanh(i) > 0, "torch operation 'prims::tanh'"),
        (lambda b, h, i, j: TABLE[b][h, i] > 0, "too many indices"),
        (lambda b, h, i, j: ORDER[i / 2] > 0, "must be an integer"),
        (lambda b, h, i, j: TABLE.double()[h, i] > 0, "torch.float64"),
        (lambda b, h, i, j: ORDER.to("meta")[i] > 0, "is on meta"),
        (lambda b, h, i, j: (i / 2) & 1 > 0, "an operand is a float"),
    ],
)
def test_what_cannot_be_traced(function, problem):
    assert problem in shown(function)


def test_value_kept_from_another_function():
    kept = []
    assert "kept from another" in shown(lambda b, h, i, j: j < kept[0], bias=lambda b, h, i, j: kept.append(i) or 0.0)


def test_importing_attnc_does_not_import_torch():
    subprocess.run([sys.executable, "-c", "import sys, attnc; assert 'torch' not in sys.modules"], check=True)


def test_a_backward_that_is_not_used_gets_a_warning():
    class StraightThrough(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return x.round()

        @staticmethod
        def backward(ctx, gradient):
            return gradient

    q = torch.randn(1, 1, 8, 16, dtype=torch.bfloat16, requires_grad=True)
    with pytest.warns(UserWarning, match="backward of an autograd.Function"):
        attnc.attention(q, q, q, score=lambda s, b, h, i, j: StraightThrough.apply(s))
