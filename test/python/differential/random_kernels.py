"""Random kernels: grids, loops, and what the loops accumulate. A seed always gives the same one."""

import contextlib

from random_masks import LARGEST_BIAS, Mask
from random_program import Program
from random_values import LARGEST, LARGEST_FACTOR, Axis, Scope, Value

# Weights are rounded to the operands' type, after maxima that may differ.
SMOOTH_TOLERANCE = 2.0**-6
LARGEST_SUM = 2**23
PINS = ["stages=1", "stages=2", "stages=3", "overlap=0", "pingpong=0", "resident=0", "resident=1", "balance=1"]
PINS += ["balance=0", "stream=0", "guess=0", "sender=0", "outer=1", "staging=1", "warpgroups=1", "section=1"]


def store(scope, value, tolerance=0.0, mask=None):
    draw = scope.program
    dtype = "f32" if tolerance else draw.choice(["f32", scope.dtype, scope.dtype, "i32"])
    value = scope.within(value, LARGEST) if dtype == "f16" else value
    out = draw.tensor("out", dtype, ("B", "H", *(axis.extent for axis in value.axes)), tolerance=tolerance)
    draw.write(f"al.store({out}[{scope.subscript(value.axes)}], {value.text}, mask={mask})")


class Loop:
    """A loop over the keys of a tile of rows. Each effect starts its variables, and gives the code for an iteration."""

    def __init__(self, scope, rows, keys, dims):
        self.draw = draw = scope.program
        self.outer, self.scope = scope, None
        self.rows, self.keys, self.dims = rows, keys, dims
        self.pairs = (rows, keys)
        self.scans = draw.chance(0.75)
        self.over_heads = draw.chance(0.12)
        self.results = []
        self.endings = []

    def start(self, axes, value=0.0):
        name = self.draw.name("acc")
        self.draw.write(f"{name} = al.full({[axis.size for axis in axes]}, {value}, al.f32)")
        return name

    def masked(self, bound, other=0):
        value = self.scope.within(self.scope.value(self.pairs, 1), bound)
        return f"al.mask({value.text}, keep, {other})"

    def weights(self):
        return f"{self.masked(LARGEST_FACTOR)}.to(al.{self.scope.dtype})"

    def add_bias(self, scores):
        bias = Mask(self.draw, [self.rows.extent, self.keys.extent]).define_bias()
        return f"al.bias({scores}, {bias}, b, {self.scope.head}, rows, keys)"

    def accumulate_dot(self):
        dim = self.draw.choice(self.dims)
        forms = ["{0} = al.dot({1}, {2}, {0})", "{0} += al.dot({1}, {2})", "{0} = al.dot({2}.T, {1}.T, {0})"]
        form = self.draw.choices(forms, [12 if self.draw.plain else 3, 1, 1])[0]
        axes = (dim, self.rows) if ".T" in form else (self.rows, dim)
        acc = self.start(axes)
        self.results.append(Value(acc, axes, LARGEST_SUM))
        return lambda: self.draw.write(form.format(acc, self.weights(), self.scope.operand((self.keys, dim), 1)))

    def accumulate_vector(self):
        form, neutral = self.draw.choice(
            [
                ("{0} += al.sum({1}, axis=1)", 0),
                ("{0} = al.maximum({0}, al.max({1}, axis=1))", -256),
                ("{0} = al.minimum({0}, al.min({1}, axis=1))", 256),
            ]
        )
        acc = self.start((self.rows,), neutral)
        self.results.append(Value(acc, (self.rows,), LARGEST_SUM))
        return lambda: self.draw.write(form.format(acc, self.masked(256, neutral)))

    def add_to_keys(self):
        draw, dim = self.draw, self.draw.choice(self.dims)
        axes = (self.keys, dim) if draw.chance(0.75) else (self.keys,)
        out = draw.tensor("out", "f32", ("B", "H", *(axis.extent for axis in axes)), tolerance=0.0)

        def step():
            if len(axes) == 1:
                terms = f"al.sum({self.masked(256)}, axis=0)"
            else:
                terms = f"al.dot({self.weights()}.T, {self.scope.operand((self.rows, dim), 1)})"
            draw.write(f"al.atomic_add({out}[{self.scope.subscript(axes)}], {terms}, deterministic={draw.chance(0.1)})")

        return step

    def store_pairs(self):
        return lambda: store(self.scope, self.scope.value(self.pairs, 1), mask="keep")

    def recurrence(self):
        """Only a plain loop has an order, so only there may an iteration use what the earlier ones left."""
        axes = tuple(self.draw.sample([self.rows, *self.dims], 2))
        if self.rows not in axes:
            # Otherwise all tiles of rows would store to the same place.
            axes = self.rows, axes[1]
        state = Value(self.start(axes, 1.0), axes, LARGEST_SUM)
        self.results.append(state)

        def step():
            before = self.scope.let(self.scope.within(state, 1000))
            left, right = self.scope.operand((axes[0], self.keys), 1), self.scope.operand((self.keys, axes[1]), 1)
            self.draw.write(f"{state.text} = al.dot({left}, {right}, {before.text}.to(al.f32))")

        return step

    def softmax(self):
        draw, rows, dim = self.draw, self.rows, self.draw.choice(self.dims)
        top, total, acc = self.start((rows,), "-al.inf"), self.start((rows,)), self.start((rows, dim))
        exp = draw.choice(["al.exp", "al.exp", "al.exp2"])
        lazy = draw.chance(0.5)

        def step():
            scale = draw.choice([0.05, 0.125, 0.7, -0.3])
            s = f"{self.scope.value(self.pairs, 0).text}.to(al.f32)"
            s = f"al.clamp({s}, -999, 999)" if draw.chance(0.3) else self.scope.dot(self.pairs, 0).text
            s += f" * {draw.scalar(scale) if draw.chance(0.6) else scale}"
            if draw.chance(0.2):
                s = f"3.0 * al.tanh({s} / 3.0)"
            if draw.chance(0.2):
                s = self.add_bias(s)
            if draw.chance(0.3):
                s += f" + {self.scope.within(self.scope.part(self.pairs, 1), 1000).text} * 0.5"
            values = self.scope.operand((self.keys, dim), 0)
            for line in (
                f"s = al.mask({s}, keep)",
                "peak = al.max(s, axis=1)",
                f"top = al.where(peak - {top} > 6.0, peak, {top})" if lazy else f"top = al.maximum({top}, peak)",
                "shift = al.where(top == -al.inf, 0.0, top)",
                f"p, rescale = {exp}(s - shift[:, None]), {exp}({top} - shift)",
                f"{top}, {total} = top, {total} * rescale + al.sum(p, axis=1)",
                f"{acc} = al.dot(p.to(al.{self.scope.dtype}), {values}, {acc} * rescale[:, None])",
            ):
                draw.write(line)

        mean = Value(f"{acc} / al.where({total} == 0.0, 1.0, {total})[:, None]", (rows, dim), 1)
        self.endings.append(lambda: store(self.outer, mean, SMOOTH_TOLERANCE))
        return step

    def header(self):
        """The loop's line, and what gives `keep` if that does not."""
        draw, rows, keys = self.draw, self.rows, self.keys
        first = draw.pick((8, lambda: 0), (1, lambda: draw.scalar(draw.randint(0, 90))), (1, lambda: "rows.start"))
        last = draw.choices([keys.extent, "rows.stop", f"{keys.extent} - 9 * h"], [8, 1, 1])[0]
        tiles = f"al.tiles({first}, {last}, {keys.size})"
        if not self.scans:
            return f"for keys in {tiles}", lambda: self.scope.condition(self.pairs, 0)
        order = draw.choice([None, None, "ascending", "descending"])
        turned = draw.chance(0.3)
        mask = Mask(draw, [rows.extent, keys.extent][:: -1 if turned else 1]).define()
        positions = f"{tiles}, rows" if turned else f"rows, {tiles}"
        line = f"for keys, kept in al.visible({mask}, b, {self.scope.head}, {positions}, order={order!r})"
        return line, lambda: "kept.T" if turned else "kept"

    def write(self):
        draw = self.draw
        effects = [
            (6, self.accumulate_dot),
            (4, self.softmax),
            (2, self.accumulate_vector),
            (0.7 if draw.plain else 3, self.add_to_keys),
            (not (self.over_heads or draw.plain), self.store_pairs),
            (5 * (not (self.scans or draw.plain)), self.recurrence),
        ]
        steps = [draw.pick(*effects) for _ in range(draw.choice([1, 1, 1, 2, 2, 3]))]
        self.scope = self.outer.inner(self.keys)
        self.scope.head = "g" if self.over_heads else "h"
        line, keep = self.header()
        with draw.block("for g in range(H)") if self.over_heads else contextlib.nullcontext(), draw.block(line):
            draw.write(f"keep = {keep()}")
            scores = self.scope.dot(self.pairs, 1) if draw.chance(0.85) else self.scope.value(self.pairs, 1)
            if draw.chance(0.2):
                scores = Value(self.add_bias(scores.text), self.pairs, scores.bound + LARGEST_BIAS)
            for _ in range(draw.choice([0, 0, 1, 2])):
                scores = self.scope.combine(scores, 1)
            self.scope.let(scores)
            for step in steps:
                self.write_step(step)
        for ending in self.endings:
            ending()
        return self.results

    def write_step(self, step):
        if self.draw.plain or self.draw.chance(0.85):
            return step()
        condition = self.draw.choice(["keys.start % 3 != 1", "b % 2 == h", "keys.start <= rows.start"])
        outside, self.scope = self.scope, self.scope.inner()
        with self.draw.block(f"if {condition}"):
            step()
        self.scope = outside
        return None


def write_grid(draw, dims, scratch, largest_tile, is_last):
    def tile(name, sizes, extent):
        return Axis(name, min(draw.choice(sizes), largest_tile), extent)

    own, other = draw.sample("MN", 2)
    rows = tile("rows", [16, 32, 48, 64, 64, 64, 128, 128, 128, 128, 192], own)
    scope = Scope(draw, [rows, *dims], dict(scratch))
    handed = (rows, draw.choice(dims)) if draw.chance(0.6) else (rows,)
    if not is_last:
        name, shape = draw.name("scratch"), tuple(axis.extent for axis in handed)
        draw.write(f"{name} = al.scratch([B, H, {', '.join(shape)}], al.{draw.choice([draw.dtype, 'f32'])})")
        scratch[name] = shape
    with draw.block(f"for b, h, rows in al.grid(B, H, al.tiles({own}, {rows.size}))"):
        for _ in range(draw.randint(0, 2)):
            axes = draw.choice([(rows, dims[0]), (rows, dims[0]), (rows,), ()])
            scope.let(scope.load(axes, draw.dtype) if draw.chance(0.7) else scope.value(axes, 1))
        for _ in range(draw.choice([1, 1, 1, 1, 2] if is_last else [0, 0, 1])):
            keys = tile("keys", [16, 32, 48, 64, 64, 64, 80, 96, 128, 128], other)
            for result in Loop(scope, rows, keys, dims).write():
                store(scope, result)
                scope.variables.append(result)
        if draw.chance(0.3):
            store(scope, scope.value(draw.choice([(rows,), (rows, dims[1])]), 2))
        if not is_last:
            draw.write(f"al.store({name}[{scope.subscript(handed)}], al.clamp({scope.value(handed, 1).text}, -2, 2))")


def generate(seed, largest_tile=192):
    """A Program, and fields to pin in its schedule."""
    draw = Program(seed)
    sizes = [min(size, largest_tile) for size in draw.choices([16, 32, 40, 48, 64, 64, 64, 80, 96, 128, 128], k=2)]
    sizes[1] += 16 * (sizes[0] == sizes[1])
    dims = [Axis(":", size, str(size)) for size in sizes]
    draw.sizes = {"B": 2, "H": draw.choice([1, 1, 2])}
    draw.sizes |= {name: draw.choice([1, 128, 256, *(draw.randint(2, 300) for _ in range(9))]) for name in "MN"}
    draw.tensor("sizes", "i8", ("B", "H", "M"))
    draw.tensor("sizes", "i8", ("N",))
    pins = draw.choice(PINS) if draw.chance(0.3) else ""
    scratch = {}
    for is_last in [False, True] if draw.chance(0.15) else [True]:
        write_grid(draw, dims, scratch, largest_tile, is_last)
    return draw, ",".join(filter(None, [pins, "multicast=1" * draw.chance(0.3)]))
