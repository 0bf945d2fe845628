"""al.rand is Philox-4x32-10 (Salmon et al., "Parallel random numbers: as easy as 1, 2, 3", 2011)."""

import pytest

from numerics import assert_equal
from sources import kernels

WORD = 2**32


def words(value):
    return value % WORD, value // WORD % WORD


def philox(counter, key):
    for _ in range(10):
        low_0, high_0 = words(0xD2511F53 * counter[0])
        low_2, high_2 = words(0xCD9E8D57 * counter[2])
        counter = high_2 ^ counter[1] ^ key[0], low_2, high_0 ^ counter[3] ^ key[1], low_0
        key = (key[0] + 0x9E3779B9) % WORD, (key[1] + 0xBB67AE85) % WORD
    return counter


def test_reference_gives_the_published_answers():
    assert philox((0, 0, 0, 0), (0, 0)) == (0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8)
    assert philox((WORD - 1,) * 4, (WORD - 1,) * 2) == (0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD)


@pytest.mark.parametrize(("seed", "first"), [(0, 0), (0x123456789ABCDEF, WORD - 100), (-2, -100)])
def test_rand(memory, seed, first):
    y = memory.output(300)
    kernels("random").uniform(y=y, seed=seed, first=first)
    assert_equal(y, [(philox((*words(first + n), 0, 0), words(seed))[0] >> 8) * 2.0**-24 for n in range(300)])
