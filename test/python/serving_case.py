"""One step of a server, and what plain PyTorch makes of it."""

import torch

import attnc
from calls import BF16, assert_dense, assert_empty, in_sequence, offsets, poisoned_allocator

# Two products and their sum in f32 are within this share of the products' sizes, fused or not.
_F32_ERROR = 2.0**-22


class Codec:
    """How keys or values are stored. Every product and sum is rounded to `dtype`."""

    def __init__(self, memory, cache_format, heads, dim, dtype):
        self.format, self.dtype = cache_format, dtype
        shape = (heads, dim) if cache_format == "int4" else (heads, 1)
        self.quant = memory.place(
            (1 + torch.rand(shape)) * {"int8": 35, "fp8": 100, "int4": 2}.get(cache_format, 1), dtype
        )
        self.dequant = memory.place(1 / self.quant)
        self.zero = memory.place(torch.rand(shape) * 3 - 1.5, dtype)

    def keywords(self, prefix):
        if self.format is None:
            return {}
        named = {"quant_scales": self.quant.squeeze(1), "dequant_scales": self.dequant.squeeze(1)}
        named |= {"zero_points": self.zero} if self.format == "int4" else {}
        return {f"{prefix}_{name}": tensor for name, tensor in named.items()}

    def codes(self, x):
        """One for each channel."""
        if self.format == "int8":
            return ((x * self.quant).round().clamp(-127, 127).int() + 128).byte()
        if self.format == "int4":
            return ((x * self.quant + self.zero).round().clamp(-8, 7) + 8).byte()
        if self.format == "fp8":
            return (x * self.quant).clamp(-448, 448).to(torch.float8_e4m3fn).view(torch.uint8)
        return x

    def pack(self, codes):
        return codes[..., 0::2] | codes[..., 1::2] << 4 if self.format == "int4" else codes

    def unpack(self, stored):
        return torch.stack([stored & 15, stored >> 4], -1).flatten(-2) if self.format == "int4" else stored

    def values(self, codes):
        if self.format is None:
            return codes
        if self.format == "fp8":
            return codes.contiguous().view(torch.float8_e4m3fn).double() * self.dequant
        return (codes.double() - (128 if self.format == "int8" else 8 + self.zero.double())) * self.dequant


def rotate(x, cos, sin, interleaved):
    """[tokens, heads, dim] in f64, and how far f32 arithmetic may be from that. Each token has a row of the tables."""
    half = cos.shape[1]
    first, second = (
        (slice(0, 2 * half, 2), slice(1, 2 * half, 2)) if interleaved else (slice(half), slice(half, 2 * half))
    )
    x, cos, sin = x.double(), cos.double()[:, None], sin.double()[:, None]
    turned, slack = x.clone(), torch.zeros_like(x)
    turned[..., first] = x[..., first] * cos - x[..., second] * sin
    turned[..., second] = x[..., second] * cos + x[..., first] * sin
    slack[..., first] = slack[..., second] = (x[..., first].abs() + x[..., second].abs()) * _F32_ERROR
    return turned, slack


def rotary_tables(memory, rows, dim, dtype=BF16):
    angles = torch.arange(rows)[:, None] * 100.0 ** -torch.linspace(0, 1, dim // 2)
    return {"rotary_cos": memory.place(angles.cos(), dtype), "rotary_sin": memory.place(angles.sin(), dtype)}


class Step:
    """Request b has `cached[b]` tokens and brings `new[b]`. Pages are shuffled, and unused slots hold NaN or 0xFF.

    Without `page`, request b has row `rows[b]` of the cache. Without `appends`, the new tokens are among the cached.
    """

    def __init__(
        self,
        memory,
        cached,
        new,
        *,
        page=None,
        layout="NHD",
        heads=(4, 2),
        dims=(64, 64),
        dtype=BF16,
        cache_format=None,
        capacity=None,
        rows=None,
        leftpad=None,
        appends=True,
        spare=0,
    ):
        self.memory, self.cached, self.new, self.dtype, self.appends = memory, list(cached), list(new), dtype, appends
        self.rows, self.leftpad = rows or range(len(new)), leftpad or [0] * len(new)
        self.q = memory.normal(sum(new) + spare, heads[0], dims[0], dtype=dtype)
        self.k, self.v = (memory.normal(len(self.q), heads[1], dim, dtype=dtype) if appends else None for dim in dims)
        self.codecs = [Codec(memory, cache_format, heads[1], dim, dtype) for dim in dims]

        capacity = capacity or max(map(sum, zip(cached, new, strict=True))) + 3
        self.slots, height = page or capacity, max(self.rows) + 1
        width = -(-capacity // self.slots)
        pages = torch.randperm(height * width + 2)[2:] if page else torch.arange(height)
        self.table = memory.place(pages.view(height, width), torch.int32)
        self.caches = [
            self._new_cache(height * width + 2, codec, heads[1], dim, layout)
            for codec, dim in zip(self.codecs, dims, strict=True)
        ]

        vectors = {
            "cache_seqlens": cached,
            "cu_seqlens_q": offsets(new),
            "cache_batch_idx": rows,
            "cache_leftpad": leftpad,
        }
        self.keywords = {
            name: memory.place(values, torch.int32) for name, values in vectors.items() if values is not None
        }
        self.keywords |= {"block_table": self.table if page else None, "layout": layout, "cache_format": cache_format}
        self.keywords |= self.codecs[0].keywords("k") | self.codecs[1].keywords("v")

    def _new_cache(self, pages, codec, heads, dim, layout):
        """[pages, slots, heads, dim], whatever its layout in memory."""
        empty = codec.pack(codec.codes(self.q.new_zeros(heads, dim)))
        cache = self.memory.output(pages, self.slots, *empty.shape, dtype=empty.dtype, bshd=layout == "HND")
        if codec.format:
            cache.fill_(0xFF)
        for b, length in enumerate(self.cached):
            x = torch.randn(max(length - self.leftpad[b], 0), heads, dim).to(self.q)
            cache[self.places(b, self.leftpad[b], length)] = codec.pack(codec.codes(x))
        return cache

    def places(self, b, start, stop):
        positions = torch.arange(start, max(start, stop), device=self.memory.device)
        return self.table[self.rows[b], positions // self.slots].long(), positions % self.slots

    @property
    def tokens(self):
        starts = offsets(self.new)
        return [slice(start, start + count) for start, count in zip(starts, self.new, strict=False)]

    @property
    def positions(self):
        spans = [torch.arange(length, length + count) for length, count in zip(self.cached, self.new, strict=True)]
        return torch.cat(spans).to(self.memory.device)

    def run(self, function=attnc.append_attention, qkv=None, **keywords):
        keywords = {**self.keywords, "return_lse": True, **keywords}
        caches = [cache.transpose(1, 2) if keywords["layout"] == "HND" else cache for cache in self.caches]
        return function(*(qkv or (self.q, self.k, self.v)), *caches, **keywords)

    def check(self, expected=None, **keywords):
        """`expected` has the keywords of `attnc.attention` that stand for those of serving alone."""
        before = [cache.clone() for cache in self.caches]
        with poisoned_allocator():
            out, lse = self.run(**keywords)
        self.assert_step(before, out, lse, expected, **keywords)
        return out, lse

    def assert_step(self, before, out, lse, expected=None, **keywords):
        q, keys = self.q, (self.k, 0.0)
        if "rotary_cos" in keywords:
            at = keywords.get("positions", self.positions).long()
            tables = keywords["rotary_cos"][at], keywords["rotary_sin"][at], keywords.get("rotary_interleaved", True)
            q, keys = rotate(q, *tables)[0].to(self.dtype), rotate(self.k, *tables)
        self.assert_cache(0, before[0], *keys)
        self.assert_cache(1, before[1], self.v, 0.0)
        shared = {
            name: keywords[name]
            for name in ("causal", "mask", "bias", "score", "scale", "softcap", "sinks")
            if name in keywords
        }
        self.assert_results(out, lse, q, **{"causal": True, **shared, **(expected or {})})

    def assert_cache(self, which, before, exact, slack):
        """Every byte is as it was, but for the new tokens'. Those are `exact`, or within `slack` of it, in the cache's
        format: where a rotated value lies that close to the middle of two numbers, it may round to either."""
        cache, codec = self.caches[which], self.codecs[which]
        expected = before.clone()
        for b, tokens in enumerate(self.tokens if self.appends else ()):
            places = self.places(b, self.cached[b], self.cached[b] + self.new[b])
            found = codec.unpack(cache[places])
            low, high = (codec.codes((exact.double() + sign * slack)[tokens].to(self.dtype)) for sign in (-1, 1))
            values = [codec.values(codes) for codes in (low, found, high)]
            assert ((values[0] <= values[1]) & (values[1] <= values[2])).all(), f"request {b} appended wrong values"
            assert ((found == low) | (values[0] != values[2]) | (values[1] == 0)).all()
            expected[places] = cache[places]
        assert torch.equal(cache.contiguous().view(torch.uint8), expected.contiguous().view(torch.uint8))

    def read(self, b):
        """A request's keys and values after the step, each [1, heads, keys, dim]."""
        places = self.places(b, self.leftpad[b], self.cached[b] + self.new[b] * self.appends)
        pairs = zip(self.caches, self.codecs, strict=True)
        return [codec.values(codec.unpack(cache[places])).transpose(0, 1)[None] for cache, codec in pairs]

    def assert_results(self, out, lse, q, requests=None, **variant):
        assert (out.shape[:2], out.dtype) == (q.shape[:2], self.dtype)
        for b, tokens in enumerate(self.tokens):
            if self.new[b] and (requests is None or b in requests):
                result, query = (x[tokens].transpose(0, 1)[None] for x in (out, q))
                own = {name: in_sequence(given, b) if callable(given) else given for name, given in variant.items()}
                assert_dense(result, None if lse is None else lse[None, :, tokens], query, *self.read(b), **own)
        if sum(self.new) < len(out):
            assert_empty(out[sum(self.new) :], lse[:, sum(self.new) :])
