"""Trains one small GPT twice, on attnc and on FlexAttention, and plots the loss and the time of each step.

The text is Python's standard library, as bytes. Each row of a batch packs several documents, which must not see each
other, and a learned table of relative distances is the model's only notion of position.

Usage: PYTHONPATH=build/python python examples/train_gpt.py [--help]
"""

import argparse
import functools
import random
import statistics
import sysconfig
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import torch
from matplotlib.figure import Figure
from torch import Tensor, nn
from torch.nn.attention.flex_attention import create_block_mask, flex_attention

import attnc

VOCABULARY = 256
HEAD_DIM = 64
# Keys that are further back than this share the table's last entry.
FARTHEST = 127
WARMUP_STEPS = 10

Function = Callable[[Tensor, Tensor, Tensor, Tensor], Tensor]
# Takes q, k, v and a bias function.
Attend = Callable[[Tensor, Tensor, Tensor, Function], Tensor]
# Takes the document of each token, once for each batch.
Backend = Callable[[Tensor], Attend]


def same_document(documents: Tensor) -> Function:
    return lambda b, h, i, j: (j <= i) & (documents[b, i] == documents[b, j])


def on_attnc(documents: Tensor) -> Attend:
    mask = same_document(documents)
    return lambda q, k, v, bias: attnc.attention(q, k, v, mask=mask, bias=bias)


compiled_flex: Callable[..., Any] = torch.compile(flex_attention)
compiled_block_mask = torch.compile(create_block_mask)


def on_flex(documents: Tensor) -> Attend:
    batch, length = documents.shape
    blocks = compiled_block_mask(same_document(documents), batch, None, length, length, documents.device)
    # With its default of three stages, the table's values do not fit in shared memory.
    flex = functools.partial(compiled_flex, block_mask=blocks, kernel_options={"num_stages": 2})
    return lambda q, k, v, bias: flex(q, k, v, lambda s, b, h, i, j: s + bias(b, h, i, j))


class Block(nn.Module):
    def __init__(self, heads: int) -> None:
        super().__init__()
        width = heads * HEAD_DIM
        self.qkv = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.table = nn.Parameter(torch.zeros(heads, FARTHEST + 1))
        self.mix = nn.Linear(width, width)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def bias(self, b: Tensor, h: Tensor, i: Tensor, j: Tensor) -> Tensor:
        return self.table[h, (i - j).clamp(0, FARTHEST)]

    def forward(self, x: Tensor, attend: Attend) -> Tensor:
        q, k, v = (part.transpose(1, 2) for part in self.qkv(x).unflatten(2, (3, -1, HEAD_DIM)).unbind(2))
        x = x + self.mix(attend(q, k, v, self.bias).transpose(1, 2).flatten(2))
        return x.add(self.mlp(x))


class GPT(nn.Module):
    def __init__(self, layers: int, heads: int) -> None:
        super().__init__()
        width = heads * HEAD_DIM
        self.embed = nn.Embedding(VOCABULARY, width)
        self.blocks = nn.ModuleList(Block(heads) for _ in range(layers))
        self.predict = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, VOCABULARY))

    def forward(self, tokens: Tensor, targets: Tensor, attend: Attend) -> Tensor:
        x = self.embed(tokens)
        for block in self.blocks:
            x = block(x, attend)
        return nn.functional.cross_entropy(self.predict(x).flatten(0, 1).float(), targets.flatten())


class Batch(NamedTuple):
    tokens: Tensor
    targets: Tensor
    documents: Tensor


def make_batches(options: argparse.Namespace) -> list[Batch]:
    """A document is an excerpt of one source file, of any length up to that of a row."""
    paths = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    sources = [bytearray(path.read_bytes()) for path in paths]
    texts = [torch.frombuffer(source, dtype=torch.uint8) for source in sources if len(source) > 1]
    generator = random.Random(0)
    data = torch.empty(options.steps, 3, options.batch, options.length, dtype=torch.int64)
    for tokens, targets, documents in (row for batch in data for row in batch.unbind(1)):
        filled = number = 0
        while filled < options.length:
            text = generator.choice(texts)
            size = min(generator.randint(1, options.length), options.length - filled, len(text) - 1)
            start, span = generator.randrange(len(text) - size), slice(filled, filled + size)
            tokens[span], targets[span] = text[start : start + size], text[start + 1 : start + size + 1]
            documents[span] = number
            filled, number = filled + size, number + 1
    data = data.to(options.device)
    return [Batch(tokens.clone(), targets.clone(), documents.int()) for tokens, targets, documents in data]


class Run(NamedTuple):
    losses: list[float]
    milliseconds: list[float]
    model: GPT


def train(backend: Backend, batches: list[Batch], options: argparse.Namespace) -> Run:
    torch.manual_seed(0)
    model = GPT(options.layers, options.heads).to(options.device)
    forward: Callable[..., Tensor] = torch.compile(model, fullgraph=True) if options.compile else model
    # The tables start at zero and must reach the size of a logit.
    tables = [parameter for name, parameter in model.named_parameters() if name.endswith("table")]
    weights = [parameter for name, parameter in model.named_parameters() if not name.endswith("table")]
    groups: list[dict[str, Any]] = [{"params": weights}, {"params": tables, "lr": 0.1}]
    optimizer = torch.optim.AdamW(groups, lr=1e-3, fused=True)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1 / WARMUP_STEPS, total_iters=WARMUP_STEPS)

    run = Run([], [], model)
    for tokens, targets, documents in batches:
        start = time.perf_counter()
        attend = backend(documents)
        with torch.autocast(tokens.device.type, torch.bfloat16):
            loss = forward(tokens, targets, attend)
        optimizer.zero_grad()
        torch.autograd.backward(loss)
        optimizer.step()
        schedule.step()
        # Reading the loss waits for the whole step.
        run.losses.append(loss.item())
        run.milliseconds.append(1000 * (time.perf_counter() - start))
    return run


def report(runs: dict[str, Run]) -> None:
    for name, run in runs.items():
        print(
            f"{name}: loss {run.losses[0]:.3f} to {run.losses[-1]:.3f}, median step "
            f"{statistics.median(run.milliseconds):.2f} ms, first step {run.milliseconds[0] / 1000:.1f} s"
        )
    if len(runs) == 2:
        pairs = zip(*(run.losses for run in runs.values()), strict=True)
        print(f"largest difference of the losses: {max(abs(ours - theirs) for ours, theirs in pairs):.4f}")


def plot(runs: dict[str, Run], path: Path) -> None:
    figure = Figure(figsize=(11, 4), layout="constrained")
    loss, duration = figure.add_subplot(1, 2, 1), figure.add_subplot(1, 2, 2)
    for (name, run), style in zip(runs.items(), ("-", "--"), strict=False):
        loss.plot(run.losses, style, label=name)
        duration.plot(range(1, len(run.losses)), run.milliseconds[1:], style, label=name)
    loss.set(title="Loss", xlabel="step", ylabel="nats per byte")
    duration.set(title="Step time, after the step that compiles", xlabel="step", ylabel="ms", ylim=(0, None))
    loss.legend()
    figure.savefig(path)


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text} is not positive")
    return int(text)


def parse(arguments: list[str] | None = None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--device", type=torch.device, default="cuda" if torch.cuda.is_available() else "cpu")
    # The CPU runs attnc's evaluator, which is slow.
    sizes = {"steps": (50, 20), "batch": (2, 2), "length": (4096, 96), "layers": (4, 1), "heads": (8, 2)}
    for name, (gpu, cpu) in sizes.items():
        parser.add_argument(f"--{name}", type=positive, help=f"{gpu} on a GPU, and {cpu} on the CPU")
    parser.add_argument("--compile", action="store_true", help="give the whole model to torch.compile, in both runs")
    parser.add_argument("--plot", type=Path, default="train_gpt.png", help="where to save the plot")
    options = parser.parse_args(arguments)
    for name, (gpu, cpu) in sizes.items():
        if getattr(options, name) is None:
            setattr(options, name, cpu if options.device.type == "cpu" else gpu)
    return options


def main(arguments: list[str] | None = None) -> dict[str, Run]:
    options = parse(arguments)
    batches = make_batches(options)
    runs = {"attnc": train(on_attnc, batches, options)}
    if options.device.type == "cpu":
        print("FlexAttention has no backward pass on the CPU, so only attnc is trained.")
    else:
        runs["FlexAttention"] = train(on_flex, batches, options)
    report(runs)
    plot(runs, options.plot)
    print(f"saved {options.plot}")
    return runs


if __name__ == "__main__":
    main()
