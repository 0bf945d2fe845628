"""Kernels and functions that are defined in this file."""

# ruff: noqa: B008, F821

import collections
import functools
import inspect
import math
import re
import types
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import attnc
import attnc.language as al
import numerics
from attention_case import AttentionCase
from attnc import language as tl
from attnc.language import f32, function, load, store
from attnc.library import attention, attention_backward, causal
from numerics import assert_close, assert_equal
from sources import ROOT, kernels, run_python

GAIN = 3.0


@al.kernel
def apply(x: al.f32[N], y: al.f32[N], f: al.constexpr, BN: al.constexpr = al.auto(128, 64)):
    r"""A raw docstring: $y = \phi(x)$."""
    for i in al.grid(al.tiles(N, BN)):
        al.store(y[i], f(al.load(x[i])))


@al.function
def amplify(value):
    return GAIN * defined_later(value)


@al.function
def defined_later(value):
    return value + 1.0


@al.function
def window(b, h, i, j, width: al.i32):
    return causal(b, h, i, j) and i - j <= width


def applied(f, x):
    y = torch.full_like(x, torch.nan)
    apply(x=x, y=y, f=f)
    return y


def test_kernel_with_a_function(memory):
    x, y = memory.integers(-100, 100, 200, dtype=torch.float32), memory.output(200)
    apply(x, y, f=amplify)
    assert_equal(y, 3 * (x + 1))


def test_members():
    kernel = apply(f=amplify)
    assert (type(kernel), type(amplify), kernel.name) == (attnc.Kernel, attnc.Function, "apply")
    assert [argument["name"] for argument in kernel.signature["arguments"]] == ["x", "y"]
    assert f"{__file__}:" in kernel.explain()
    assert "sm_90a" in kernel.ptx()


def test_source_is_a_whole_module(x, y):
    attnc.compile(apply(f=amplify).source).apply(x=x, y=y, f="amplify")
    assert_equal(y, 3 * (x + 1))


def test_library_kernel_is_specialised_by_a_call(memory):
    local = attention(mask=window, head_dim=64)
    AttentionCase(memory, 300, 300).run(local, width=100).check(mask=numerics.window(100))


def test_specialising_gives_the_code_of_an_attn_file():
    text = "import attnc.language as al\nfrom attnc.library import attention, causal\n@al.function\n"
    module = attnc.compile(text + window.program.text)
    keywords = {"head_dim": 64, "dtype": al.f16, "BN": al.auto(96, 64), "lse": None}
    assert attention(mask=window, **keywords).ptx() == module.attention(mask=module.window, **keywords).ptx()


def test_gradient_of_a_lifted_parameter():
    @al.function
    def alibi(b, h, i, j, slopes: al.f32[H]):
        return slopes[h] * (j - i)

    names = [argument["name"] for argument in attention_backward(bias=alibi).signature["arguments"]]
    assert {"slopes", "d_slopes"} <= set(names)


def test_kernel_of_an_attn_file_takes_a_python_function(cpu):
    """The file has a `window` of its own."""

    @al.function
    def window(b, h, i, j):
        return 0 <= i - j <= 5

    variants = kernels("variants")
    slopes = cpu.place([0.5, 0.25])
    case = AttentionCase(cpu, 50, 50).run(variants.attend, mask=window, bias=variants.alibi, slopes=slopes)
    case.check(mask=numerics.window(5), bias=lambda b, h, i, j: slopes[h] * (j - i))


def test_library_kernel_takes_a_function_of_an_attn_file(cpu):
    AttentionCase(cpu, 50, 50).run(attention, mask=kernels("variants").window, width=9).check(mask=numerics.window(9))


def test_python_function_calls_one_of_an_attn_file_as_it_was_loaded(tmp_path, x):
    (tmp_path / "factors.attn").write_text("GAIN = 5.0\n")
    path = tmp_path / "helpers.attn"
    path.write_text("import attnc.language as al\nfrom factors import GAIN\n@al.function\ndef f(x): return GAIN * x")
    module = attnc.load(path)
    path.unlink()

    @al.function
    def both(value):
        return module.f(value) + GAIN

    assert_equal(applied(both, x), 5 * x + 3)


def test_functions_of_two_attn_files_are_refused():
    other = attnc.compile("import attnc.language as al\n@al.function\ndef f(b, h, i, j): return 0.0", "other.attn")
    with pytest.raises(attnc.ArgumentError, match=r"argument 'bias' is a function of other\.attn.*variants\.attn"):
        kernels("variants").attend(bias=other.f).ptx()


def test_other_aliases(x, y):
    @function
    def square(value):
        return attnc.language.maximum(value * value, 9.0)

    @tl.kernel
    def kernel(x: f32[N], y: tl.f32[N]):
        for i in tl.grid(tl.tiles(N, 64)):
            al = load(x[i])
            store(y[i], square(al))

    kernel(x, y)
    assert_equal(y, (x * x).clamp(min=9))


def make_adder(term):
    @al.function
    def add(value):
        return value + term

    return add


def test_closures_with_the_same_names(x):
    one, ten = make_adder(1), make_adder(10.0)
    steps = (one, ten, ten)

    @al.function
    def add(value):
        for step in steps:
            value = step(value)
        return one(value)

    assert_equal(applied(add, x), x + 22)


def test_equal_definitions_share_a_compilation(x):
    before = attnc.compilations()
    for term in (0.125, 0.375, 0.125):
        assert_equal(applied(make_adder(term), x), x + term)
    assert attnc.compilations() == before + 2


def test_tuple_of_functions_as_a_constexpr(x, y):
    @al.kernel
    def chain(x: al.f32[N], y: al.f32[N], steps: al.constexpr):
        for i in al.grid(al.tiles(N, 64)):
            value = al.load(x[i])
            for step, times in steps:
                value = times * step(value)
            al.store(y[i], value)

    chain(x, y, steps=[(make_adder(1), 2), (amplify, -1)])
    assert_equal(y, -3 * (2 * (x + 1) + 1))


def test_constant_of_one_function_is_a_size_of_another(x, y):
    def make():
        N = 7

        @al.function
        def add(value):
            return value + N

        return add

    assert_equal(applied(make(), x), x + 7)


def test_recursion(x):
    @al.function
    def power(value, n=3):
        return 1.0 if n == 0 else value * power(value, n - 1)

    assert_equal(applied(power, x), x**3)


def test_kinds_of_constant(x):
    point = collections.namedtuple("Point", "low high")(np.int64(-5), np.float32(20))
    config = types.SimpleNamespace(inner=types.SimpleNamespace(dtype=torch.int32, mode='a "b"\\\n'), absent=None)

    @al.function
    def f(value):
        al.static_assert(config.inner.mode == 'a "b"\\\n' and config.absent is None and len(point) == 2)
        return al.minimum(al.clamp(value * math.pi, point.low, point.high).to(config.inner.dtype), math.inf)

    assert_equal(applied(f, x), (x * math.pi).clamp(-5, 20).trunc())


def test_a_launch_sees_changed_constants(x, monkeypatch):
    config, terms, term = types.SimpleNamespace(term=10), [100], 1000

    @al.function
    def add(value):
        return amplify(value) + config.term + term

    @al.function
    def add_list(value):
        return value + terms[0]

    assert_equal(applied(add, x), 3 * (x + 1) + 1010)
    monkeypatch.setitem(globals(), "GAIN", 4.0)
    assert_equal(applied(add, x), 4 * (x + 1) + 1010)
    config.term = 20
    assert_equal(applied(add, x), 4 * (x + 1) + 1020)
    term = 2000
    assert_equal(applied(add, x), 4 * (x + 1) + 2020)
    assert_equal(applied(add_list, x), x + 100)
    terms[0] = 200
    assert_equal(applied(add_list, x), x + 200)


def test_signature_of_the_library(x, y):
    """Defaults and types that name other parameters, and a default from outside with its parameter's name."""
    BN = 32

    @al.kernel
    def kernel(
        x: dtype[N | 1],
        y: dtype[N],
        gain: al.f32 = width**-0.5 * al.log2(4.0),
        width: al.constexpr = 16,
        BN: al.constexpr = BN,
        tile: al.constexpr = al.auto(min(BN, 2 * width), 16) if width <= 64 else 64,
        dtype: al.constexpr = al.f32,
    ) -> None:
        for i in al.grid(al.tiles(N, tile)):
            al.store(y[i], gain * al.load(x[i]) + tile)

    kernel(x, y)
    assert_close(y, x / 2 + 32)
    assert {"N", "width", "dtype"}.isdisjoint(globals())


def test_class(x, y):
    class Operations:
        WIDTH = 200

        @al.function
        def negate(value):
            return -value

        @staticmethod
        @al.kernel
        def run(x: al.f32[WIDTH], y: al.f32[WIDTH]):
            for _ in al.grid(1):
                al.store(y[:], Operations.negate(al.load(x[:])))

    Operations().run(x, y)
    assert_equal(y, -x)


def test_definitions_in_several_threads(x):
    def define(term):
        @al.kernel
        def add(x: al.f32[SIZE], y: al.f32[SIZE]):
            for i in al.grid(al.tiles(SIZE, 64)):
                al.store(y[i], al.load(x[i]) + term)

        return add

    with ThreadPoolExecutor(8) as pool:
        defined = list(pool.map(define, range(200)))
    assert "SIZE" not in globals()
    y = torch.empty_like(x)
    defined[7](x, y)
    assert_equal(y, x + 7)


def test_signature_that_raises_leaves_no_names():
    with pytest.raises(AttributeError, match="f33"):

        @al.kernel
        def kernel(x: al.f32[ROWS], y: al.f33[ROWS]):
            pass

    assert "ROWS" not in globals()


def assert_cites(error, message, marked):
    """The error quotes the line of this file that it names, and marks the text `marked` at the column that it names."""
    heading, quoted, marks = str(error.value).splitlines()[:3]
    file, line, column = re.match(rf"(.*):(\d+):(\d+): error: .*{message}", heading).groups()
    assert (file, quoted) == (__file__, inspect.findsource(applied)[0][int(line) - 1].rstrip("\n"))
    assert quoted[int(column) - 1 :].startswith(marked)
    assert marks == " " * (int(column) - 1) + "^" + "~" * (len(marked) - 1)


def test_error_in_a_function_cites_it_and_its_caller(x):
    config = types.SimpleNamespace(a=types.SimpleNamespace(b=2))

    @al.function
    def broken(value):
        return config.a.b * value + valeu

    with pytest.raises(attnc.CompileError) as error:
        applied(broken, x)
    assert_cites(error, "'valeu' is not defined; did you mean 'value'", "valeu")
    assert re.search(
        rf"{re.escape(__file__)}:\d+:24: note: called from here\n +al\.store\(y\[i\], f\(", str(error.value)
    )


def test_error_in_an_indented_signature():
    @al.kernel
    def kernel(x: al.f32[N], untyped):
        pass

    with pytest.raises(attnc.CompileError) as error:
        kernel.ptx()
    assert_cites(error, "needs a type", "untyped")


def test_error_uses_the_names_that_were_written(x):
    first, second = make_adder(1), make_adder(2)
    config = types.SimpleNamespace(second=second)

    @al.function
    def broken(value):
        return first(value) + config.second(value, 1)

    with pytest.raises(attnc.CompileError) as error:
        applied(broken, x)
    assert_cites(error, "'add' takes 1 arguments", "config.second(value, 1)")


def test_python_that_is_not_the_language(x):
    @al.function
    def broken(value):
        while value:
            pass

    with pytest.raises(attnc.CompileError) as error:
        applied(broken, x)
    assert_cites(error, "'while' is not part of the language", "while")


def test_error_under_a_library_kernel():
    @al.function
    def broken(b, h, i, j):
        return al.expp(i)

    with pytest.raises(attnc.CompileError) as error:
        attention(bias=broken).explain()
    assert_cites(error, "did you mean 'exp'", "al.expp")
    assert "attnc.library.forward:" in str(error.value)


@pytest.mark.parametrize(
    ("captured", "message"),
    [
        (torch.ones(3), "'captured' is a Tensor.*make it a parameter"),
        (applied, "mark it with @al.function"),
        (torch.exp, "use attnc.language"),
        ((1, {}), "'captured' is a tuple"),
    ],
    ids=["tensor", "function", "builtin", "dict"],
)
def test_value_that_the_language_lacks(x, captured, message):
    @al.function
    def broken(value):
        return value + captured

    with pytest.raises(attnc.CompileError) as error:
        applied(broken, x)
    assert_cites(error, message, "captured")


def test_missing_attribute(x):
    @al.function
    def broken(value):
        return value + math.pie

    with pytest.raises(attnc.CompileError) as error:
        applied(broken, x)
    assert_cites(error, "'math' has no attribute 'pie'", "math.pie")


def test_builtin_outside_a_kernel(x):
    with pytest.raises(attnc.Error, match=r"al\.load works only inside a kernel"):
        al.load(x)


def test_function_outside_a_kernel():
    with pytest.raises(attnc.Error, match=r"'window' is an @al\.function.*library\.attention\(mask=window\)"):
        attnc.attention(*torch.zeros(3, 1, 1, 16, 16, dtype=torch.float16), mask=window)


def test_plain_function_as_a_constexpr(x):
    with pytest.raises(attnc.ArgumentError, match=r"argument 'f'.*mark it with @al\.function"):
        applied(lambda value: value, x)


@pytest.mark.parametrize(
    "target", [lambda: 0, int, functools.wraps(applied)(lambda: 0)], ids=["lambda", "class", "wrapper"]
)
def test_decorating_something_else(target):
    with pytest.raises(attnc.ArgumentError, match=r"@al\.kernel"):
        al.kernel(target)


def test_function_without_source():
    with pytest.raises(attnc.CompileError, match=r"no source for a plain 'def f'.*attnc\.compile"):
        exec("@al.function\ndef f(x): return x", {"al": al})


def test_every_builtin_is_declared_with_its_parameters():
    text = "".join(path.read_text() for path in (ROOT / "compiler" / "Frontend").glob("*Builtins.cpp"))
    tables = re.findall(r"Builtin (?:own|kBuiltins)\[\] = (.*?);", text, re.DOTALL)
    expected = dict(re.findall(r'\{"(\w+)", "([^"]*)"', "".join(tables)))

    def spell(parameter):
        optional = "" if parameter.default is parameter.empty else "?"
        return "*" if parameter.kind == parameter.VAR_POSITIONAL else parameter.name + optional

    declared = {
        name: " ".join(map(spell, inspect.signature(value).parameters.values()))
        for name, value in vars(al).items()
        if getattr(value, "__module__", "") == al.__name__ and not name.startswith("_")
    }
    assert declared == expected


@pytest.mark.parametrize("where", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_example(where):
    result = run_python(ROOT / "examples" / "kernel_in_python.py", where)
    assert result.returncode == 0, result.stderr
    assert result.stdout.startswith(f"{where}: matches PyTorch")
