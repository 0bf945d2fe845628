"""The disk cache of compiled kernels, and `attnc cache`."""

import os
import subprocess
import sys

import pytest

import attnc
from command import run_attnc

SOURCE = """
import attnc.language as al
from factors import FACTOR

@al.kernel
def scaled(x: al.f32[N], y: al.f32[N], extra: al.f32[N] = None, SIZE: al.constexpr = 64):
    for i in al.grid(al.tiles(N, SIZE)):
        al.store(y[i], al.load(x[i]) * FACTOR + (0.0 if extra is None else al.load(extra[i])))
"""


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "caché"))
    (tmp_path / "scaled.attn").write_text(SOURCE)
    (tmp_path / "factors.attn").write_text("FACTOR = 3.0\n")
    return tmp_path / "caché" / "attnc"


def kernel():
    return attnc.load("scaled.attn").scaled


def uncached():
    return run_attnc("compile", "scaled.attn").stdout


def entries(cache):
    return {path: path.stat().st_ino for path in cache.glob("*-*")}


def test_second_compilation_is_read(cache):
    first = kernel()
    assert first.ptx() == uncached()
    written = entries(cache)
    second = kernel()
    assert (second.ptx(), second.explain()) == (first.ptx(), first.explain())
    assert len(written) == 1
    assert entries(cache) == written


def test_key_has_all_that_changes_the_code(cache, tmp_path):
    plain = kernel()
    texts = [each.ptx() for each in (plain, plain.specialize(SIZE=128), plain.specialize(extra=None))]
    texts.append(plain.with_schedule("warpgroups=2").ptx())
    (tmp_path / "factors.attn").write_text("FACTOR = 4.0\n")
    texts.append(kernel().ptx())
    (tmp_path / "scaled.attn").write_text(SOURCE.replace("* FACTOR", "- FACTOR"))
    texts.append(kernel().ptx())
    assert len(set(texts)) == len(entries(cache)) == 6


@pytest.mark.parametrize(
    "damage",
    [lambda x: b"", lambda x: x[: len(x) // 2], lambda x: x.replace(b"mul.", b"add."), lambda x: os.urandom(len(x))],
    ids=["empty", "truncated", "edited", "noise"],
)
def test_damaged_entry_is_rebuilt(cache, damage):
    expected = kernel().ptx()
    (path,) = entries(cache)
    sound = path.read_bytes()
    path.write_bytes(damage(sound))
    assert "damaged" in run_attnc("cache").stdout
    assert kernel().ptx() == expected
    assert path.read_bytes() == sound


@pytest.mark.parametrize("place", ["/proc/attnc", "scaled.attn"], ids=["read-only", "a-file"])
def test_cache_that_cannot_be_written(cache, tmp_path, monkeypatch, capfd, place):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / place))
    assert kernel().ptx() == uncached()
    assert capfd.readouterr() == ("", "")


def test_default_place(cache, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", "")
    monkeypatch.setenv("HOME", str(tmp_path))
    kernel().ptx()
    assert len(entries(tmp_path / ".cache" / "attnc")) == 1


def test_eight_processes_at_once(cache):
    code = "import attnc; k = attnc.load('scaled.attn').scaled; input(); print(k.ptx(), end='')"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    processes = [subprocess.Popen([sys.executable, "-c", code], **pipes) for _ in range(8)]
    for process in processes:
        print(file=process.stdin, flush=True)
    assert [process.communicate(timeout=120)[0] for process in processes] == [uncached()] * 8
    assert len(entries(cache)) == 1
    assert "damaged" not in run_attnc("cache").stdout


def test_list_and_clear(cache):
    assert run_attnc("cache").stdout == f"0 entries in {cache}\n"
    kernel().ptx()
    kernel().specialize(extra=None).ptx()
    (cache / "notes.txt").write_text("not an entry")
    listing = run_attnc("cache", "list").stdout
    assert "KiB  scaled(x: f32[N], y, extra)\n" in listing
    assert "KiB  scaled(x: f32[N], y)\n" in listing
    assert run_attnc("cache", "clear").stdout == f"removed 2 entries from {cache}\n"
    assert not entries(cache)
    assert (cache / "notes.txt").exists()
