"""Repeated calls skip their checks and tracing. Nothing that they depend on may go stale."""

import gc
import types
import weakref

import pytest
import torch

import attnc
from attnc import _call
from calls import BF16

REPEATS = 4
reach = 0


@pytest.fixture
def full_calls(monkeypatch):
    """Has an element for each call that was not replayed."""
    calls, run = [], _call.Call.run
    monkeypatch.setattr(_call.Call, "run", lambda *given, **named: calls.append(1) or run(*given, **named))
    return calls


def draw(device, length=40, **options):
    return [torch.randn(2, 2, length, 64, dtype=BF16, device=device, **options) for _ in range(3)]


def dense(q, k, v, mask=None, bias=0.0):
    scores = q.double() @ k.double().mT / 8 + bias
    if mask is not None:
        positions = torch.arange(q.shape[2], device=q.device)
        scores = scores.masked_fill(~mask(0, 0, positions[:, None], positions), -torch.inf)
    return scores.softmax(-1) @ v.double()


def assert_near(actual, expected):
    torch.testing.assert_close(actual, expected, atol=0.03, rtol=0.02, check_dtype=False)


def causal(b, h, i, j):
    return j <= i


def test_new_tensors_are_replayed(device, full_calls):
    for _ in range(REPEATS):
        q, k, v = draw(device, 41)
        out, lse = attnc.attention(q, k, v, causal=True, return_lse=True)
        assert_near(out, dense(q, k, v, causal))
        assert_near(lse[:, :, -1], (q[:, :, -1:].double() @ k.double().mT / 8).logsumexp(-1)[..., 0])
    assert len(full_calls) == 2


def test_views_of_a_packed_tensor_are_replayed(device, full_calls):
    for _ in range(REPEATS):
        qkv = torch.randn(2, 42, 3, 2, 64, dtype=BF16, device=device)
        assert_near(attnc.flash_attn_qkvpacked_func(qkv).transpose(1, 2), dense(*qkv.permute(2, 0, 3, 1, 4)))
    assert len(full_calls) == 2


def test_new_closures_are_replayed_with_their_gradients(device, full_calls):
    def call(q, k, v, table, ids):
        def mask(b, h, i, j):
            return ids[i] == ids[j]

        out = attnc.attention(q, k, v, mask=attnc.and_masks(mask), bias=lambda b, h, i, j: table[j])
        return out, dense(q, k, v, mask, table)

    for _ in range(REPEATS):
        leaves = [*draw(device, 43, requires_grad=True), torch.randn(43, device=device, requires_grad=True)]
        results = call(*leaves, torch.randint(3, (43,), device=device))
        assert_near(*results)
        assert_near(*[torch.autograd.grad(each.sin().sum() / 8, leaves) for each in results])
    assert len(full_calls) == 2


def test_a_tensor_that_was_given_twice(device):
    q, k, v = draw(device, 44)
    for tensors in [(q, q, q)] * REPEATS + [(q, k, v), (q, k, k), (v, v, v)]:
        assert_near(attnc.attention(*tensors), dense(*tensors))


def test_alignment_may_change(device):
    q, k, _ = draw(device, 45)
    storage = torch.randn(q.numel() + 8, dtype=BF16, device=device)
    for offset in (0, 0, 0, 1, 8):
        v = storage[offset : offset + q.numel()].view_as(q)
        assert_near(attnc.attention(q, k, v), dense(q, k, v))


@pytest.mark.parametrize(
    "holder", ["global", "cell", "attribute", "list", "item", "scalar", "copy", "default", "index"]
)
def test_what_a_function_reads_may_change(device, holder, monkeypatch):
    width, box, items = 0, types.SimpleNamespace(), [0]
    vector, scalar, choices = torch.zeros(1, device=device), torch.zeros(()), torch.arange(9, device=device)[:, None]
    index = torch.zeros(1, dtype=torch.int64, device=device)
    q, k, v = draw(device)
    for width in [1] * REPEATS + [5]:
        monkeypatch.setitem(globals(), "reach", width)
        box.width = items[0] = vector[0] = scalar[()] = index[0] = width
        mask = {
            "global": lambda b, h, i, j: (i - j).abs() <= reach,
            "cell": lambda b, h, i, j: (i - j).abs() <= width,  # noqa: B023
            "attribute": lambda b, h, i, j: (i - j).abs() <= box.width,
            "list": lambda b, h, i, j: (i - j).abs() <= items[0],
            "item": lambda b, h, i, j: (i - j).abs() <= vector.tolist()[0],
            "scalar": lambda b, h, i, j: (i - j).abs() <= scalar,
            "copy": lambda b, h, i, j: (i - j).abs() <= vector.long()[i * 0],
            "default": lambda b, h, i, j, width=width: (i - j).abs() <= width,
            "index": lambda b, h, i, j: (i - j).abs() <= choices[index][0][i * 0],
        }[holder]
        assert_near(attnc.attention(q, k, v, mask=mask), dense(q, k, v, mask))


def test_modes_may_change(device):
    q, k, v = draw(device, 46, requires_grad=True)
    for enabled in [True] * REPEATS + [False] * REPEATS + [True]:
        with torch.set_grad_enabled(enabled):
            assert attnc.attention(q, k, v).requires_grad == enabled
    with torch.autocast(device, torch.float16):
        assert attnc.attention(q, k, v).dtype == torch.float16


def test_dropout_is_drawn_each_time(device):
    tensors = draw(device)
    assert len({attnc.attention(*tensors, dropout_p=0.5).float().sum().item() for _ in range(REPEATS)}) == REPEATS


def test_last_kernel_follows_a_replay(device):
    tensors = draw(device, 47)
    for _ in range(REPEATS):
        attnc.attention(*tensors, softcap=3.0)
        assert "tanh" in attnc.last_kernel().source
        attnc.attention(*tensors)
        assert "tanh" not in attnc.last_kernel().source


def test_no_tensor_is_kept(device):
    gc.disable()
    try:
        for _ in range(REPEATS):
            tensors = draw(device, 48, requires_grad=True)
            references = [weakref.ref(each) for each in (*tensors, attnc.attention(*tensors))]
            del tensors
            assert [each() for each in references] == [None] * 4
    finally:
        gc.enable()
