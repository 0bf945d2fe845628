"""Kernels in scripts, modules and the cells of a notebook."""

import importlib
import itertools
import linecache
import re
import runpy
import sys
import textwrap
import zipfile

import pytest
import torch

import attnc
from attention_case import AttentionCase
from numerics import assert_attention, assert_equal, top_left, window
from sources import ROOT, run_python

FUTURE = "from __future__ import annotations\n"
HEADERS = pytest.mark.parametrize("header", ["", FUTURE], ids=["plain", "future"])
IMPORT = "import attnc.language as al\n"
HELPER = "@al.function\ndef helper(x):\n    return GAIN * x\n"
KERNEL = """\
@al.kernel
def kernel(x: al.f32[N], y: al.f32[N]):
    for i in al.grid(al.tiles(N, 64)):
        al.store(y[i], helper(al.load(x[i])))
"""
PROGRAM = IMPORT + "GAIN = 2.0\n" + HELPER + KERNEL
X = torch.arange(100.0)


def launched(kernel):
    y = torch.full_like(X, torch.nan)
    kernel(X, y)
    return y


@pytest.fixture
def run_file(tmp_path, monkeypatch):
    """Imports the text as a module, beside any others that the test writes."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def run(text, name="kernels_under_test", encoding="utf-8"):
        (tmp_path / f"{name}.py").write_bytes(text.encode(encoding))
        importlib.invalidate_caches()
        sys.modules.pop(name, None)
        return importlib.import_module(name)

    yield run
    for path in tmp_path.glob("*.py"):
        sys.modules.pop(path.stem, None)


@HEADERS
def test_attn_files_are_python(run_file, cpu, header):
    forward = run_file(header + (ROOT / "examples" / "forward.attn").read_text())
    case = AttentionCase(cpu, 150, 150, dim=128)
    case.lse = None
    forward.forward(**case.tensors, scale=0.1)
    case.check(scale=0.1, mask=top_left)
    assert {"B", "H", "M", "N", "D"}.isdisjoint(vars(forward))

    variants = run_file(header + (ROOT / "examples" / "variants.attn").read_text())
    case, slopes = AttentionCase(cpu, 150, 150, dim=128), cpu.place([2.0**-4, 2.0**-8])
    variants.local_alibi(**case.tensors, scale=0.1, width=50, slopes=slopes)
    case.check(scale=0.1, mask=window(50), bias=lambda b, h, i, j: slopes[h] * (j - i))


@pytest.mark.parametrize("path", sorted((ROOT / "examples").glob("**/*.attn")), ids=lambda path: path.stem)
def test_every_example_has_the_same_signatures_as_python(run_file, path):
    def signatures(module):
        kernels = {name: x for name, x in vars(module).items() if isinstance(x, attnc.Kernel)}
        return {name: kernel.signature["arguments"] for name, kernel in kernels.items()}

    expected = signatures(attnc.load(path))
    assert expected
    assert signatures(run_file(path.read_text())) == expected


def test_example_of_the_manual(run_file):
    page = run_file(re.search(r"```python\n(.*?)```", (ROOT / "docs" / "python-kernels.md").read_text(), re.DOTALL)[1])
    assert_equal(page.y, 2 * page.x)
    assert_attention(page.out, None, page.q, page.k, page.v, mask=window(99))


@pytest.mark.parametrize(
    "text",
    [
        "from attnc.language import kernel as launch\n" + PROGRAM.replace("@al.kernel", "@launch"),
        IMPORT + "def make():\n" + textwrap.indent(PROGRAM + "N = 3\nreturn kernel\n", "    ") + "kernel = make()",
        "N = None\n" + PROGRAM.replace("x: al.f32[N]", "x: al.f32[N|1]"),
    ],
    ids=["bare decorator", "later variable", "other object"],
)
def test_signatures_that_need_postponed_annotations(run_file, text):
    assert_equal(launched(run_file(FUTURE + text).kernel), 2 * X)


def test_script_needs_no_torch(tmp_path):
    path = tmp_path / "un script é.py"
    path.write_text(PROGRAM + "import sys\nprint('sm_90a' in kernel.ptx(), 'torch' in sys.modules)\n")
    result = run_python(path)
    assert result.stdout == "True False\n", result.stderr


def test_kernel_outlives_its_file(tmp_path):
    path = tmp_path / "gone.py"
    path.write_text(PROGRAM)
    kernel = runpy.run_path(path)["kernel"]
    path.unlink()
    assert_equal(launched(kernel), 2 * X)


def test_zip_archive(tmp_path, monkeypatch):
    with zipfile.ZipFile(tmp_path / "package.zip", "w") as archive:
        archive.writestr("zipped_kernels.py", PROGRAM)
    monkeypatch.syspath_prepend(tmp_path / "package.zip")
    importlib.import_module("zipped_kernels")
    assert_equal(launched(sys.modules.pop("zipped_kernels").kernel), 2 * X)


def test_functions_of_other_modules_keep_their_own_constants(run_file):
    run_file(IMPORT + "GAIN = 3.0\nN = 5\n" + HELPER.replace("* x", "* x + N"), "first_helpers")
    run_file("from attnc import language as al\nGAIN = 7.0\n" + HELPER, "second_helpers")
    imports = "import first_helpers\nfrom second_helpers import helper as second\nGAIN = 2.0\n"
    helper = HELPER.replace("* x", "* (first_helpers\n.helper(x) + second(x))")
    assert_equal(launched(run_file(IMPORT + imports + helper + KERNEL).kernel), 2 * (10 * X + 5))


def test_error_in_another_module_cites_both(run_file):
    helpers = run_file(IMPORT + HELPER, "broken_helpers")
    main = run_file(IMPORT + "from broken_helpers import helper\n" + KERNEL)
    with pytest.raises(attnc.CompileError) as error:
        launched(main.kernel)
    assert re.findall(r"(.*:\d+:\d+): ", str(error.value)) == [f"{helpers.__file__}:4:12", f"{main.__file__}:6:24"]


def test_edited_module(run_file):
    assert_equal(launched(run_file(PROGRAM).kernel), 2 * X)
    assert_equal(launched(run_file("\n\n" + PROGRAM.replace("* x", "* x + 1")).kernel), 2 * X + 1)


@HEADERS
@pytest.mark.parametrize(
    ("before", "after"), [("", "N = 7\n"), ("N = object()\n", ""), ("N = 100\n", "N = 7\n")], ids=str
)
def test_a_shape_reads_only_integers_that_precede_it(run_file, header, before, after):
    assert_equal(launched(run_file(header + before + PROGRAM + after).kernel), 2 * X)


@HEADERS
def test_constant_in_a_shape_is_checked(run_file, header):
    with pytest.raises(attnc.ArgumentError, match=r"'x'.*\b64\b"):
        launched(run_file(header + "N = 64\n" + PROGRAM).kernel)


@HEADERS
def test_enclosing_variable_that_only_a_signature_names(run_file, header):
    text = """
def outer(width):
    def inner(dtype):
        @al.kernel
        def kernel(x: dtype[N, width]):
            pass
        return kernel
    return inner(al.f16)
"""
    (argument,) = run_file(header + IMPORT + text).outer(48).signature["arguments"]
    assert (argument["type"], argument["shape"]) == ("f16", ["N", 48])


ODD = """\
import attnc.language as al
if True:
\tgéant = 2.0
\t@al.kernel  # é
\tdef kernel(é: al.f32[N],
\t\t\ty: al.f32[N]):
# A comment at the margin.
\t\t'''Un noyau
très simple.'''
\t\tfor i in al.grid(al.tiles(N, 64)):
\t\t\tété = al.load(é[i]); al.store(y[i], été * \\
   géant)
"""
ENCODINGS = pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (ODD, "utf-8"),
        (ODD.replace("\n", "\r\n"), "utf-8-sig"),
        (ODD, "utf-8-sig"),
        (ODD.rstrip(), "utf-8"),
    ],
    ids=["tabs", "crlf", "bom", "no last newline"],
)


@ENCODINGS
def test_odd_text(run_file, text, encoding):
    assert_equal(launched(run_file(text, encoding=encoding).kernel), 2 * X)


@ENCODINGS
def test_error_in_odd_text(run_file, text, encoding):
    module = run_file(text.replace("y[i], été", "y[i], hiver"), encoding=encoding)
    with pytest.raises(attnc.CompileError) as error:
        launched(module.kernel)
    assert str(error.value).splitlines() == [
        f"{module.__file__}:11:40: error: 'hiver' is not defined",
        "\t\t\tété = al.load(é[i]); al.store(y[i], hiver * \\",
        "\t\t\t                                    ^~~~~",
    ]


def test_declared_encoding(run_file):
    assert_equal(launched(run_file("# coding: latin-1\n" + ODD, encoding="latin-1").kernel), 2 * X)


class Cells:
    """Runs text as IPython does: under a name that only linecache knows, in an entry with no time of modification."""

    def __init__(self, monkeypatch):
        self.names, self._numbers, self._monkeypatch = {"__name__": "__main__"}, itertools.count(1), monkeypatch

    def run(self, text):
        name = f"<ipython-input-{next(self._numbers)}-cell>"
        self._monkeypatch.setitem(linecache.cache, name, (len(text), None, text.splitlines(keepends=True), name))
        exec(compile(text, name, "exec"), self.names)


class Shell:
    def __init__(self, shell):
        self.names, self._shell = shell.user_ns, shell

    def run(self, text):
        self._shell.run_cell(text).raise_error()


@pytest.fixture(params=["linecache", "IPython"])
def notebook(request, monkeypatch, tmp_path):
    if request.param == "linecache":
        yield Cells(monkeypatch)
        return
    shells = pytest.importorskip("IPython.core.interactiveshell")
    config = pytest.importorskip("traitlets.config").Config({"HistoryManager": {"enabled": False}})
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])
    shell = shells.InteractiveShell(config=config, ipython_dir=str(tmp_path))
    shell.run_cell("%xmode Plain")
    yield Shell(shell)
    shell.cleanup()


def test_cells_are_redefined(notebook):
    for cell in (IMPORT, KERNEL, "GAIN = 2.0", HELPER):
        notebook.run(cell)
    kernel = notebook.names["kernel"]
    assert "N" not in notebook.names
    assert_equal(launched(kernel), 2 * X)
    notebook.run("GAIN = 3.0")
    assert_equal(launched(kernel), 3 * X)
    notebook.run(HELPER.replace("* x", "+ x"))
    assert_equal(launched(kernel), 3 + X)
    notebook.run(KERNEL.replace("helper(", "-helper("))
    assert_equal(launched(notebook.names["kernel"]), -3 - X)
    assert_equal(launched(kernel), 3 + X)


def test_error_in_a_cell_and_its_repair(notebook):
    notebook.run(IMPORT + KERNEL)
    notebook.run("unused = 0\n" + HELPER)
    with pytest.raises(attnc.CompileError, match=r"^<ipython-input-\d+-\w+>:4:12: error: 'GAIN' is not defined"):
        launched(notebook.names["kernel"])
    notebook.run("GAIN = 4.0")
    assert_equal(launched(notebook.names["kernel"]), 4 * X)
