"""A truncated, edited or newer artifact is refused with its reason, even if it has no checksum."""

import functools
import json
import operator
import re

import pytest

import attnc
from command import run_attnc
from sources import example
from stored import V1, split_artifact

TEXT = (V1 / "artifacts" / "product.sm_90a.ptx").read_text()
MANIFEST, CODE = split_artifact(TEXT)
FIRST_LINE = "// attnc manifest"
REMOVED = object()


def find_parameter(kind):
    kinds = [parameter["kind"] for parameter in MANIFEST["entries"][0]["parameters"]]
    return "entries", 0, "parameters", kinds.index(kind)


ARGUMENT, ENTRY, REQUIREMENT, SCRATCH = ((name, 0) for name in ("arguments", "entries", "requirements", "scratch"))
INTEGER, REAL, STRIDE, MAP = map(find_parameter, ("integer", "real", "stride", "tensor_map"))
REQUIRED = {
    (): ["version", "arch", "fingerprint", "kernel", "arguments", "requirements", "counters", "scratch", "entries"],
    ARGUMENT: ["name", "type"],
    REQUIREMENT: ["condition", "message"],
    SCRATCH: ["name", "type"],
    ENTRY: ["name", "threads", "shared_bytes", "items", "parameters"],
    INTEGER: ["kind", "value"],
    STRIDE: ["argument", "axis"],
    MAP: ["argument", "row_axis", "rows", "columns", "swizzle", "limited"],
}


def edit(place, field, value):
    manifest = json.loads(json.dumps(MANIFEST))
    owner = functools.reduce(operator.getitem, place, manifest)
    if value is REMOVED:
        del owner[field]
    else:
        owner[field] = value
    return f"{FIRST_LINE}\n// {json.dumps(manifest)}\n\n{CODE}"


def label(value):
    return ".".join(map(str, value)) or "top" if isinstance(value, tuple) else None


@pytest.fixture
def assert_refused(tmp_path):
    """Python and `attnc inspect` both give a reason that matches `pattern`."""

    def check(text, pattern):
        path = tmp_path / "damaged.ptx"
        path.write_text(text)
        with pytest.raises(attnc.ArtifactError, match=pattern):
            attnc.load_artifact(path)
        result = run_attnc("inspect", path, status=1)
        assert re.match(f"attnc: error: .*{pattern}", result.stderr)
        assert not result.stdout

    return check


def test_an_edit_that_changes_nothing_loads():
    assert attnc.Artifact.from_ptx(edit((), "version", 1)).manifest == MANIFEST


def test_no_cut_loads():
    """At every byte of the manifest and of the last lines, and after every line between."""
    end = len(TEXT.rstrip())
    lines = [match.end() for match in re.finditer("\n", TEXT[:end])]
    for kept in sorted({*range(TEXT.index(".version")), *lines, *range(end - 100, end)}):
        with pytest.raises(attnc.ArtifactError, match="not an attnc" if kept < len(FIRST_LINE) else "truncated"):
            attnc.Artifact.from_ptx(TEXT[:kept])


@pytest.mark.parametrize("before", ["\n// {", '"entries"', ".version", ".entry attnc_product_1", "// attnc end", "d\n"])
def test_truncated_file(assert_refused, before):
    assert_refused(TEXT[: TEXT.rindex(before)], "truncated")


def test_tail_of_zeros(assert_refused):
    """What an interrupted download leaves in a file whose size was set first."""
    assert_refused(TEXT[:20000].ljust(len(TEXT), "\0"), "truncated")


@pytest.mark.parametrize("line", range(1, TEXT[: TEXT.index("\n\n")].count("\n") + 1))
def test_line_of_the_manifest_is_no_comment(assert_refused, line):
    lines = TEXT.splitlines(keepends=True)
    lines[line] = lines[line].removeprefix("//")
    assert_refused("".join(lines), "manifest is damaged")


@pytest.mark.parametrize("version", [0, 2, 2**32 + 1])
def test_other_version(assert_refused, version):
    assert_refused(edit((), "version", version), f"format version {version}, but this runtime reads version 1")


def test_newer_version_is_named_whatever_its_fields(assert_refused):
    assert_refused(f'{FIRST_LINE}\n// {{"version": 2, "entries": "elsewhere"}}\n\n{CODE}', "format version 2,")


@pytest.mark.parametrize(
    ("place", "field"), [(place, field) for place, fields in REQUIRED.items() for field in fields], ids=label
)
def test_removed_field(assert_refused, place, field):
    assert_refused(edit(place, field, REMOVED), f"manifest.*'{field}'")


@pytest.mark.parametrize(
    ("place", "field", "value"),
    [
        ((), "arch", 90),
        ((), "fingerprint", None),
        ((), "kernel", ["product"]),
        ((), "arguments", "a, b"),
        ((), "counters", "0"),
        ((), "counts_sms", 1),
        ((), "scratch", 1),
        ((), "entries", [1]),
        (ARGUMENT, "type", 16),
        (ARGUMENT, "written", "no"),
        (ARGUMENT, "shape", [1.5, "K"]),
        (("arguments", -1), "default", [3]),
        (("arguments", -2), "default", "half"),
        (REQUIREMENT, "condition", True),
        (SCRATCH, "zero", None),
        (ENTRY, "threads", "384"),
        (ENTRY, "shared_bytes", None),
        (ENTRY, "persistent", "yes"),
        (ENTRY, "cluster", True),
        (ENTRY, "cluster", 0),
        (ENTRY, "items", {"M": 1}),
        (STRIDE, "axis", "0"),
        (MAP, "rows", [16]),
        (MAP, "limited", 0),
    ],
    ids=label,
)
def test_field_of_another_type(assert_refused, place, field, value):
    assert_refused(edit(place, field, value), "manifest( is damaged| holds a malformed expression|.s default)")


@pytest.mark.parametrize(
    ("place", "field", "value", "reason"),
    [
        (ARGUMENT, "type", "f64", "gives 'a' the unknown type \"f64\""),
        (ARGUMENT, "name", "z", "does not fit the kernel"),
        (ARGUMENT, "shape", ["M"], "does not fit the kernel"),
        (ARGUMENT, "shape", REMOVED, "does not fit the kernel"),
        (ENTRY, "items", ["**", "M", 2], "unknown operator '**'"),
        (ENTRY, "items", ["+", "M"], "malformed expression"),
        (ENTRY, "items", functools.reduce(lambda inner, n: ["+", inner, n], range(300), "M"), "malformed expression"),
        (INTEGER, "kind", "pointer", "does not fit the kernel"),
        (REAL, "argument", "a", "does not fit the kernel"),
        (STRIDE, "argument", "gain", "does not fit the kernel"),
        (STRIDE, "axis", 2, "does not fit the kernel"),
        (STRIDE, "axis", -1, "'axis' must be an integer from 0"),
        (ENTRY, "threads", 1.5, "'threads' must be an integer from 0"),
        (ENTRY, "shared_bytes", 2**32 + 8, "'shared_bytes' must be an integer from 0"),
        (ENTRY, "parameters", {}, "'parameters' must be a list"),
        ((), "entries", None, "'entries' must be a list"),
        (MAP, "row_axis", 1, "does not fit the kernel"),
        (MAP, "swizzle", 48, "does not fit the kernel"),
    ],
    ids=label,
)
def test_changed_field(assert_refused, place, field, value, reason):
    assert_refused(edit(place, field, value), re.escape(reason))


@pytest.mark.parametrize(
    ("old", "new"), [('"threads":', '"threads":1'), ("add.s32", "sub.s32"), ("crc32 ", "crc32 1"), ("\tret;\n", "")]
)
def test_checksum_shows_any_edit(assert_refused, old, new):
    ptx = example("gemm").gemm.ptx().replace('"threads": ', '"threads":')
    assert_refused(ptx.replace(old, new, 1), "has been edited or damaged")


def test_checksum_allows_what_editors_do():
    ptx = example("gemm").gemm.ptx()
    saved = "\ufeff" + ptx.expandtabs().replace("\n", "\r\n").rstrip()
    assert attnc.Artifact.from_ptx(saved).manifest == attnc.Artifact.from_ptx(ptx).manifest


def test_an_edit_loads_without_the_checksum():
    ptx = example("gemm").gemm.ptx().replace('"kernel": "gemm"', '"kernel": "mine"')
    assert attnc.Artifact.from_ptx(re.sub("// attnc crc32 .*\n", "", ptx)).manifest["kernel"] == "mine"
