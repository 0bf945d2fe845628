"""Which tiles the compiler calls empty, partial and full, against brute force; and `attnc show-mask`, which tells."""

import operator
import random
import re
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

import numpy as np
import pytest
import safetensors.numpy
import torch

import attnc
from command import run_attnc
from sources import ROOT

EXAMPLES = ROOT / "examples" / "variants"
EMPTY, PARTIAL, FULL = range(3)
MARKS = ".+#"
BATCH, HEADS = 2, 4
SCANS = ["scan_keys", "scan_queries"]

# The mask's lifted parameters go in the first gap, and its expression in the second.
SOURCE = """import attnc.language as al

@al.function
def mask(b, h, i, j, q_len, kv_len{}):
    return {}

@al.kernel
def scan_keys(kept: al.i32[B, H, M, N], BM: al.constexpr = 16, BN: al.constexpr = 16):
    for b, h, rows in al.grid(B, H, al.tiles(M, BM)):
        for keys, keep in al.visible(mask, b, h, rows, al.tiles(N, BN)):
            al.store(kept[b, h, rows, keys], al.mask(al.full([BM, BN], 1, al.i64), keep, 0))

@al.kernel
def scan_queries(kept: al.i32[B, H, M, N], BM: al.constexpr = 16, BN: al.constexpr = 16):
    for b, h, keys in al.grid(B, H, al.tiles(N, BN)):
        for rows, keep in al.visible(mask, b, h, al.tiles(M, BM), keys):
            al.store(kept[b, h, rows, keys], al.mask(al.full([BM, BN], 1, al.i64), keep, 0))
"""
TYPES = {"bool": "al.bool", "int8": "al.i8", "uint8": "al.u8", "int32": "al.i32"}


@pytest.fixture(autouse=True)
def _in_empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


class Term(NamedTuple):
    """An expression of the language, and its values, which broadcast to [b, h, i, j]."""

    text: str
    values: np.ndarray


def guard_zero(divide):
    return lambda x, y: np.where(y == 0, 0, divide(x, np.where(y == 0, 1, y)))


COMPARISONS = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}
FORMS = {
    "{} + {}": operator.add,
    "{} - {}": operator.sub,
    "{} * {}": operator.mul,
    "{} // {}": guard_zero(operator.floordiv),
    "{} % {}": guard_zero(operator.mod),
    "{} >> {}": operator.rshift,
    "{} ^ {}": operator.xor,
    "abs({})": np.abs,
    "min({}, {})": np.minimum,
    "max({}, {})": np.maximum,
    "{} and {}": np.logical_and,
    "{} or {}": np.logical_or,
    "not {}": np.logical_not,
    "{} if {} else {}": lambda yes, condition, no: np.where(condition, yes, no),
    **{f"{{}} {symbol} {{}}": compare for symbol, compare in COMPARISONS.items()},
}


def apply(form, *operands):
    terms = [Term(f"({x})", np.int64(x)) if isinstance(x, int) else x for x in operands]
    return Term(f"({form.format(*[term.text for term in terms])})", FORMS[form](*[term.values for term in terms]))


def classify(kept, tile):
    """The true class of each tile of a matrix. What lies past an end is not kept, so such a tile is never full."""
    padded = np.pad(kept, [(0, -length % size) for length, size in zip(kept.shape, tile, strict=True)])
    tiles = padded.reshape(-1, tile[0], padded.shape[1] // tile[1], tile[1])
    return tiles.any((1, 3)).astype(int) + tiles.all((1, 3))


def draw(classes):
    return ["".join(MARKS[each] for each in row) for row in classes]


def read_picture(text):
    return re.findall(r"^[.+#]+$", text, re.MULTILINE)


class Problem:
    """Lengths, a tile shape, and the run-time arguments of a mask."""

    def __init__(self, rows, columns, tile):
        self.shape = (BATCH, HEADS, rows, columns)
        self.tile = tile
        self.b, self.h, self.i, self.j = map(Term, "bhij", np.indices(self.shape, sparse=True))
        self.q_len, self.kv_len = Term("q_len", np.int64(rows)), Term("kv_len", np.int64(columns))
        self.parameters, self.scalars, self.tensors = "", {}, {}

    def scalar(self, value):
        name = f"n{len(self.scalars)}"
        self.parameters += f", {name}: al.i32"
        self.scalars[name] = value
        return Term(name, np.int64(value))

    def gather(self, tensor, *indices):
        """Reads a new argument, which gives zero out of range."""
        name = f"t{len(self.tensors)}"
        sizes = ", ".join(f"{name.upper()}_{axis}" for axis in range(tensor.ndim))
        self.parameters += f", {name}: {TYPES[tensor.dtype.name]}[{sizes}]"
        self.tensors[name] = np.ascontiguousarray(tensor)
        # The padding is one zero at each end of each axis.
        places = [np.clip(index.values, -1, size) + 1 for index, size in zip(indices, tensor.shape, strict=True)]
        values = np.pad(tensor, 1)[tuple(places)]
        text = f"{name}[{', '.join(index.text for index in indices)}]"
        return Term(text, values.astype(np.int64) if tensor.dtype.kind in "iu" else values)

    def source(self, mask):
        return SOURCE.format(self.parameters, mask.text)

    def kept(self, mask):
        return np.broadcast_to(mask.values, self.shape)

    def true_classes(self, mask, at):
        return classify(self.kept(mask)[at], self.tile)

    def found_classes(self, mask, scan, at):
        Path("mask.attn").write_text(self.source(mask))
        safetensors.numpy.save_file(self.tensors, "inputs.safetensors")
        flags = [f"--size={name}={size}" for name, size in zip("BHMN", self.shape, strict=True)]
        flags += [f"--arg={name}={value}" for name, value in self.scalars.items()]
        flags += [f"-DBM={self.tile[0]}", f"-DBN={self.tile[1]}", f"--at={at[0]},{at[1]}"]
        text = run_attnc("show-mask", "mask.attn", "--kernel", scan, "--inputs=inputs.safetensors", *flags).stdout
        if "no tile is visited" in text:
            return np.full_like(self.true_classes(mask, at), EMPTY)
        return np.array([[MARKS.index(mark) for mark in row] for row in read_picture(text)])


def documents(generator, length, longest=70):
    """For each batch, the sorted ids of documents of random lengths."""
    lengths = generator.integers(1, longest, (BATCH, length))
    return np.stack([np.repeat(np.arange(length), each)[:length] for each in lengths]).astype(np.int32)


def patches(generator, shape, side):
    """Squares that are all true, all false, or speckled."""
    density = generator.choice([0, 0, 0.002, 0.998, 1, 1], (*shape[:2], *[-(-length // side) for length in shape[2:]]))
    return generator.random(shape) < density.repeat(side, 2).repeat(side, 3)[..., : shape[2], : shape[3]]


class RandomProblem(Problem):
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.generator = np.random.default_rng(seed)
        pick = self.random.choice
        lengths = [pick([96, 192, self.random.randint(1, 200), self.random.randint(100, 200)]) for _ in range(2)]
        super().__init__(*lengths, pick([(16, 16), (16, 16), (16, 32), (32, 16), (48, 16)]))
        self.at = (self.random.randrange(BATCH), self.random.randrange(HEADS))

    def one_of(self, *choices):
        return self.random.choice(choices)()

    def number(self, value):
        return self.scalar(value) if self.random.random() < 0.5 else value

    def position(self):
        return self.random.choice([self.i, self.j])

    def divisor(self):
        return self.number(self.random.choice([-24, 0, 1, 7, 16, 24, 32, 50, 64]))

    def affine(self):
        scaled = [apply("{} * {}", each, self.random.choice([-2, -1, -1, 0, 1, 1, 3])) for each in (self.i, self.j)]
        offset = self.one_of(
            lambda: self.number(self.random.randint(-40, 40)),
            lambda: apply("{} - {}", self.kv_len, self.q_len),
            lambda: apply("{} * {}", self.random.choice([self.b, self.h]), self.random.randint(-30, 30)),
        )
        return apply("{} + {}", apply("{} + {}", *scaled), offset)

    def vector(self):
        """Ids or range ends, in a tensor that may be too short and may be shared by heads."""
        length = self.random.randint(120, 200)
        ids = documents(self.generator, length)
        tensor = self.random.choice([ids, ids * 37 - 20, self.generator.integers(0, 200, ids.shape, np.int32)])
        first = self.random.choice([self.b, self.h, apply("{} // {}", self.h, 2), apply("{} - {}", self.h, 1)])
        position = self.position()
        index = self.random.choice([position, position, apply("{} - {}", position, 9), apply("{} // {}", position, 3)])
        return self.gather(tensor.astype(self.random.choice([np.int32, np.int32, np.int8, np.uint8])), first, index)

    def integer(self, depth):
        if depth == 0:
            return self.one_of(self.position, self.affine, self.affine, self.vector)
        x = self.integer(self.random.randrange(depth))
        return self.one_of(
            lambda: apply(self.random.choice(["{} // {}", "{} % {}"]), x, self.divisor()),
            lambda: apply(self.random.choice(["{} // {}", "{} % {}", "{} * {}", "{} ^ {}"]), x, self.integer(0)),
            lambda: apply(self.random.choice(["{} + {}", "{} - {}"]), x, self.integer(depth - 1)),
            lambda: apply(self.random.choice(["min({}, {})", "max({}, {})"]), x, self.integer(depth - 1)),
            lambda: apply("abs({})", x),
            lambda: apply("{} >> {}", x, 4),
            lambda: apply("{} if {} else {}", x, self.threshold(self.affine()), self.integer(0)),
        )

    def compare(self, x, y):
        return apply(f"{{}} {self.random.choice(list(COMPARISONS))} {{}}", x, y)

    def threshold(self, x):
        """Compares with one of its own values, so that the answer varies."""
        value = int(self.generator.choice(self.kept(x)[self.at].ravel()))
        return self.compare(x, self.number(value) if abs(value) < 2**31 else value)

    def same_document(self):
        ids = documents(self.generator, 200)
        return self.compare(self.gather(ids, self.b, self.i), self.gather(ids, self.b, self.j))

    def matrix(self):
        side = self.random.choice([1, 1, 16, 24, 64])
        shape = (BATCH, self.random.choice([2, HEADS]), *[-(-length // side) for length in self.shape[2:]])
        head = self.random.choice([self.h, apply("{} // {}", self.h, 2)])
        places = [position if side == 1 else apply("{} // {}", position, side) for position in (self.i, self.j)]
        return self.gather(patches(self.generator, shape, max(40 // side, 1)), self.b, head, *places)

    def predicate(self, depth):
        if depth == 0:
            return self.one_of(
                lambda: self.threshold(self.affine()),
                lambda: self.threshold(apply("abs({})", self.affine())),
                lambda: self.threshold(self.integer(2)),
                lambda: self.compare(self.integer(1), self.integer(0)),
                lambda: self.compare(self.position(), self.vector()),
                lambda: self.compare(self.position(), self.scalar(self.random.choice([-(2**31), 2**31 - 1, 80]))),
                self.same_document,
                self.matrix,
            )
        form = self.random.choice(["{} and {}"] * 3 + ["{} or {}"] * 3 + ["not {}", "{} ^ {}", "{} if {} else {}"])
        return apply(form, *[self.predicate(self.random.randrange(depth)) for _ in range(form.count("{}"))])


@pytest.mark.parametrize("seed", range(240))
def test_random_mask_is_classified_soundly(seed):
    problem = RandomProblem(seed)
    mask = problem.predicate(seed // 2 % 4)
    found = problem.found_classes(mask, SCANS[seed % 2], problem.at)
    truth = problem.true_classes(mask, problem.at)
    assert draw(found) == draw(np.where(found == PARTIAL, PARTIAL, truth)), mask.text


@pytest.mark.parametrize("seed", range(1000, 1024))
def test_random_mask_keeps_its_pairs_in_every_batch_and_head(seed, device):
    problem = RandomProblem(seed)
    mask = problem.predicate(seed // 2 % 4)
    kept = torch.zeros(problem.shape, dtype=torch.int32, device=device)
    tensors = {name: torch.from_numpy(tensor).to(device) for name, tensor in problem.tensors.items()}
    kernel = getattr(attnc.compile(problem.source(mask)), SCANS[seed % 2]).with_evaluation("optimized")
    kernel(kept=kept, BM=problem.tile[0], BN=problem.tile[1], **problem.scalars, **tensors)
    np.testing.assert_array_equal(kept.cpu().numpy(), problem.kept(mask), mask.text)


def causal(p, generator=None):
    return apply("{} <= {}", p.j, p.i)


def shifted(p):
    return apply("{} - {}", p.j, apply("{} + {}", p.i, apply("{} - {}", p.kv_len, p.q_len)))


def causal_bottom_right(p, generator):
    return apply("{} <= {}", shifted(p), 0)


def window(p, generator):
    return apply("{} and {}", apply("{} >= {}", shifted(p), p.scalar(-70)), apply("{} <= {}", shifted(p), p.scalar(9)))


def prefix(p, generator):
    return apply("{} or {}", apply("{} < {}", p.j, p.scalar(75)), causal(p))


def chunked(p, generator):
    chunk = p.scalar(90)
    return apply("{} and {}", causal(p), apply("{} == {}", *[apply("{} // {}", each, chunk) for each in (p.i, p.j)]))


def sorted_documents(p, generator):
    ids = documents(generator, max(p.shape), longest=130)
    return apply("{} == {}", p.gather(ids, p.b, p.i), p.gather(ids, p.b, p.j))


def causal_documents(p, generator):
    return apply("{} and {}", causal(p), sorted_documents(p, generator))


def document_ends(p, generator):
    """FlashMask's first form, for causal documents."""
    ends = np.stack([np.searchsorted(ids, ids, "right") for ids in documents(generator, p.shape[3], longest=130)])
    return apply("{} and {}", causal(p), apply("{} < {}", p.i, p.gather(ends.astype(np.int32), p.b, p.j)))


def key_padding(p, generator):
    return p.gather(np.arange(p.shape[3]) < np.array([[30], [101]]), p.b, p.j)


def neighbourhood(p, generator):
    """A row of the image is a whole number of tiles."""
    width = p.scalar(64)

    def near(form, radius):
        distance = apply("{} - {}", apply(form, p.i, width), apply(form, p.j, width))
        return apply("{} <= {}", apply("abs({})", distance), p.scalar(radius))

    return apply("{} and {}", near("{} // {}", 1), near("{} % {}", 31))


def dense(p, generator):
    return p.gather(patches(generator, p.shape, 40), p.b, p.h, p.i, p.j)


def blocks(p, generator):
    """The blocks do not line up with the tiles."""
    kept = generator.random((BATCH, 7, 7)) < 0.5
    return p.gather(kept, p.b, apply("{} // {}", p.i, 40), apply("{} // {}", p.j, 40))


EXACT = [causal, causal_bottom_right, window, prefix, chunked, sorted_documents, causal_documents, document_ends]
EXACT += [key_padding, neighbourhood, dense, blocks]
SHAPES = [("scan_keys", 256, 256), ("scan_keys", 171, 263), ("scan_queries", 263, 171)]


@pytest.mark.parametrize(("scan", "rows", "columns"), SHAPES)
@pytest.mark.parametrize("family", EXACT)
def test_standard_mask_is_classified_exactly(family, scan, rows, columns):
    problem = Problem(rows, columns, (32, 16))
    mask = family(problem, np.random.default_rng(1))
    truth = problem.true_classes(mask, (1, 2))
    assert set(truth.flat) == {EMPTY, PARTIAL, FULL}
    assert draw(problem.found_classes(mask, scan, (1, 2))) == draw(truth)


@pytest.mark.parametrize(("scan", "rows", "columns"), SHAPES)
@pytest.mark.parametrize("form", ["causal-1", "causal-2", "bidirectional-2", "bidirectional-4"])
def test_arbitrary_row_ranges_are_classified_comparison_by_comparison(form, scan, rows, columns):
    """Each comparison's class is exact. `and` takes the lesser of two classes, and `or` the greater."""
    problem = Problem(rows, columns, (32, 16))
    generator = np.random.default_rng(2)
    levels = np.sort(generator.integers(0, rows, (4, BATCH, 7)), axis=0).repeat(40, axis=2)[..., :columns]
    ends = (levels + generator.integers(0, 12, levels.shape)).astype(np.int32)
    r = [problem.gather(each, problem.b, problem.j) for each in ends]
    below, above = ([apply(comparison, problem.i, each) for each in r] for comparison in ("{} < {}", "{} >= {}"))
    first, second = {
        "causal-1": ([causal(problem)], [below[3]]),
        "causal-2": ([causal(problem)], [below[1], above[2]]),
        "bidirectional-2": ([below[3]], [above[0]]),
        "bidirectional-4": ([below[0], above[1]], [below[2], above[3]]),
    }[form]
    factors = [terms[0] if len(terms) == 1 else apply("{} or {}", *terms) for terms in (first, second)]
    classes = [np.max([problem.true_classes(term, (1, 0)) for term in terms], axis=0) for terms in (first, second)]
    assert draw(problem.found_classes(apply("{} and {}", *factors), scan, (1, 0))) == draw(np.minimum(*classes))


def test_unsorted_documents_are_skipped_only_where_their_ranges_of_ids_are_apart():
    problem = Problem(64, 64, (16, 16))
    ids = np.array([[0, 2], [1, 1], [2, 3], [4, 4]], np.int32).repeat(8)
    mask = apply("{} == {}", problem.gather(ids, problem.i), problem.gather(ids, problem.j))
    assert draw(problem.true_classes(mask, (0, 0))) == ["+.+.", ".#..", "+.+.", "...#"]
    assert draw(problem.found_classes(mask, "scan_keys", (0, 0))) == ["+++.", "+#..", "+.+.", "...#"]


def explain(expression, parameters=""):
    """What `--explain` says of each clause, in order."""
    Path("mask.attn").write_text(SOURCE.format(parameters, expression))
    text = run_attnc("check", "mask.attn", "--kernel=scan_keys", "--explain").stderr
    clauses = re.findall(r"^mask\.attn:\d+:\d+: .*clause (\d+) of (\d+) of the mask (.*)", text, re.MULTILINE)
    assert [(int(number), int(count)) for number, count, _ in clauses] == [
        (number + 1, len(clauses)) for number in range(len(clauses))
    ]
    return [verdict.partition(":")[0] for _, _, verdict in clauses]


@pytest.mark.parametrize(
    ("expression", "parameters", "levels"),
    [
        ("j <= i + kv_len - q_len", "", [1]),
        ("abs(i - j) <= width", ", width: al.i32", [1]),
        ("j < prompts[b] or j <= i", ", prompts: al.i32[B]", [1, 1]),
        ("i // 64 == j // 64", "", [2]),
        ("j <= i and ids[i] == ids[j]", ", ids: al.i32[N]", [2]),
        ("weights[j] > 0.5", ", weights: al.f32[N]", [2]),
        ("allowed[i, j]", ", allowed: al.bool[M, N]", [3]),
        ("i ^ j < 16", "", [3]),
        ("j < 4 or ids[i] == ids[j] or allowed[i, j]", ", ids: al.i32[N], allowed: al.bool[M, N]", [1, 2, 3]),
    ],
)
def test_explain_names_the_level_of_each_clause(expression, parameters, levels):
    assert explain(expression, parameters) == [f"gets level {level}" for level in levels]


# The loop over heads goes in the first gap, and the head in the second.
LOOPED = """import attnc.language as al

@al.function
def mask(b, h, i, j, ids: al.i32[B, H, N]):
    return ids[b, h, i] == ids[b, h, j]

@al.function
def everything(j):
    return True

@al.kernel
def scan(kept: al.i32[B, H, N, N], counts: al.i32[B]):
    for b, rows in al.grid(B, al.tiles(N, 16)):
        carried = 0
        {}:
            for keys, keep in al.visible(mask, b, {}, rows, al.tiles(N, 16)):
                al.store(kept[b, carried, rows, keys], keep)
            carried += 1
"""


def test_scan_in_a_loop_gets_a_list():
    Path("mask.attn").write_text(LOOPED.format("for h in range(H)", "h"))
    assert "clause 1 of 1 of the mask gets level 2" in run_attnc("check", "mask.attn", "--explain").stderr


@pytest.mark.parametrize(
    ("loop", "head", "reason"),
    [
        ("for _, inside in al.visible(everything, al.tiles(H, 16))", "0", "the scan is within another one"),
        ("for h in range(counts[b])", "h", "an index whose extent is not known at launch"),
        ("for _ in range(H)", "carried", "a value that a loop carries"),
        ("for _ in range(H)", "kept[b, 0, 0, 0]", "what its own grid computes or writes"),
    ],
)
def test_explain_says_why_a_clause_skips_nothing(loop, head, reason):
    Path("mask.attn").write_text(LOOPED.format(loop, head))
    text = run_attnc("check", "mask.attn", "--explain").stderr
    assert re.search(f"clause 1 of 1 of the mask skips no tile .*{reason}", text)


POSITIONS = ("show-mask", EXAMPLES / "positions.attn")
WINDOW = (*POSITIONS, "--mask=window", "-sM=600", "-sN=768", "-aleft=300", "-aright=0")
WINDOW_PICTURE = ["#++...", "+#++..", "++#++.", ".++#++", "..++++"]
WINDOW_SUMMARY = "5 x 6 tiles of 128 x 128: 4 full, 17 partial, 9 empty; 30.0% of the work is skipped"


def test_show_mask_help():
    assert "show-mask" in run_attnc("--help").stdout
    assert "--svg" in run_attnc("show-mask", "--help").stdout


def test_text_has_the_picture_a_legend_and_the_share_that_is_skipped():
    i, j = np.indices((600, 768), sparse=True)
    assert draw(classify((j - i <= 168) & (j - i >= 168 - 300), (128, 128))) == WINDOW_PICTURE
    result = run_attnc(*WINDOW)
    assert result.stdout.splitlines() == [*WINDOW_PICTURE, "# full, + partial, . empty", WINDOW_SUMMARY]
    assert result.stderr == ""
    assert not list(Path().iterdir())


def test_a_kernel_shows_the_same_as_its_mask():
    arguments = ["--kernel=window_attention" if each == "--mask=window" else each for each in WINDOW]
    assert run_attnc(*arguments).stdout == run_attnc(*WINDOW).stdout


def test_explanation_goes_to_standard_error():
    result = run_attnc(*WINDOW, "--explain")
    assert "clause 1 of 1 of the mask gets level 1" in result.stderr
    assert read_picture(result.stdout) == WINDOW_PICTURE


def test_a_large_picture_merges_squares_of_tiles_and_still_counts_each():
    sizes = ("-sM=2100", "-sN=2100", "-DBM=16", "-DBN=16")
    text = run_attnc(*POSITIONS, "--mask=prefix", "-aprefix_len=0", *sizes).stdout
    expected = ["#" * row + "+" + "." * (65 - row) for row in range(65)] + ["+" * 66]
    assert read_picture(text) == expected
    assert "a character is 2 x 2 tiles" in text
    assert f"132 x 132 tiles of 16 x 16: {131 * 65} full, 263 partial, {131 * 66} empty; 49.6%" in text


def test_a_mask_that_keeps_nothing():
    text = run_attnc(
        *POSITIONS, "--mask=window", "-sM=300", "-sN=300", "-aleft=-999", "-aright=0", "--svg=a.svg"
    ).stdout
    assert re.search(r"100(\.0)?% of the work is skipped", text)
    ElementTree.parse("a.svg")


def test_data_comes_from_a_file_and_at_chooses_the_batch():
    np.save("tokens.npy", np.arange(384) < np.array([[128], [300]]))
    command = ("show-mask", EXAMPLES / "vectors.attn", "--mask=key_padding", "-ais_token=tokens.npy", "-sM=256")
    assert read_picture(run_attnc(*command).stdout) == ["#..", "#.."]
    assert read_picture(run_attnc(*command, "--at=1").stdout) == ["##+", "##+"]


def read_svg(path):
    """The title, and the colour of each 128 x 128 tile."""
    root = ElementTree.parse(path).getroot()
    assert root.tag == "{http://www.w3.org/2000/svg}svg"
    assert {element.tag.partition("}")[2] for element in root} == {"title", "rect"}
    _, _, columns, rows = (int(number) // 128 for number in root.get("viewBox").split())
    colours = np.full((rows, columns), None)
    for rectangle in root.iterfind("{*}rect"):
        x, y, width, height = (int(rectangle.get(name)) // 128 for name in ("x", "y", "width", "height"))
        assert not colours[y : y + height, x : x + width].any()
        colours[y : y + height, x : x + width] = rectangle.get("fill")
    return root.findtext("{*}title"), colours


def test_svg_gives_each_class_a_colour():
    assert run_attnc(*WINDOW, "--svg=window.svg").stdout == run_attnc(*WINDOW).stdout
    title, colours = read_svg("window.svg")
    assert title == WINDOW_SUMMARY
    pairs = set(zip("".join(WINDOW_PICTURE), colours.flat, strict=True))
    assert len(pairs) == len(set(colours.flat) - {None}) == 3


def test_odd_names_do_not_become_markup():
    name = "a <b> & 'c' \"d\" ]]> é"
    Path(f"{name}.attn").write_text((EXAMPLES / "positions.attn").read_text())
    run_attnc("show-mask", f"{name}.attn", *WINDOW[2:], "--svg", f"{name}.svg")
    assert read_svg(f"{name}.svg")[0] == WINDOW_SUMMARY


@pytest.mark.parametrize(
    ("message", "arguments"),
    [
        ("'right' is missing", WINDOW[:-1]),
        ("--size M=", (*POSITIONS, "--mask=prefix", "-aprefix_len=1")),
        ("'absent'", (*POSITIONS, "--mask=absent", "-sM=16")),
        ("'ids' is missing", ("show-mask", EXAMPLES / "vectors.attn", "--mask=documents", "-sM=16", "-sN=16")),
        ("no al.visible", ("show-mask", ROOT / "examples" / "gemm.attn", "-sM=16")),
        ("nowhere.attn", ("show-mask", "nowhere.attn", "--mask=window")),
        ("--at", (*WINDOW, "--at=1")),
        ("--at", (*WINDOW, "--at=0,0,0,0")),
    ],
)
def test_an_error_leaves_the_files_as_they_were(message, arguments):
    Path("old.svg").write_text("old")
    for output in ("old.svg", "new.svg"):
        result = run_attnc(*arguments, "--svg", output, status=1)
        assert message in result.stderr
        assert result.stdout == ""
    assert {path.name: path.read_text() for path in Path().iterdir()} == {"old.svg": "old"}


def test_an_svg_that_cannot_be_written_is_an_error():
    assert "cannot write 'absent/a.svg'" in run_attnc(*WINDOW, "--svg=absent/a.svg", status=1).stderr
    assert not list(Path().iterdir())


def test_mask_and_kernel_exclude_each_other():
    run_attnc(*WINDOW, "--kernel=window_attention", status=2)
