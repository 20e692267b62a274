"""Times a transformer's training step on the emulated device, beside the same step on PyTorch's CPU.

Run it as `cudaemu run python bench/torch_step.py`. On the device, one activation is a Triton kernel, whose time is taken out.
"""

import copy
import statistics
import time
from collections.abc import Callable
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor, nn

WORDS, WIDTH, LAYERS, BATCH, LENGTH = 1024, 256, 3, 8, 128
ROUNDS = 9
BLOCK = 1024


@triton.jit  # type: ignore[untyped-decorator]
def multiply(a: tl.tensor, b: tl.tensor, out: tl.tensor, size: tl.tensor, block: tl.constexpr) -> None:
    i = tl.program_id(0) * block + tl.arange(0, block)
    tl.store(out + i, tl.load(a + i, i < size) * tl.load(b + i, i < size), i < size)


class Square(torch.autograd.Function):  # type: ignore[misc]
    kernel_seconds = 0.0

    @staticmethod
    def forward(context: Any, x: Tensor) -> Tensor:
        context.save_for_backward(x)
        if x.is_cpu:
            return x * x
        out, start = torch.empty_like(x), time.process_time()
        multiply[(triton.cdiv(x.numel(), BLOCK),)](x, x, out, x.numel(), BLOCK)
        torch.cuda.synchronize()
        Square.kernel_seconds += time.process_time() - start
        return out

    @staticmethod
    def backward(context: Any, grad: Tensor) -> Tensor:
        return 2 * grad * context.saved_tensors[0]


def timer_of(original: nn.ModuleList, device: str) -> Callable[[], float]:
    embed, *layers, head = model = copy.deepcopy(original).to(device)
    optimiser = torch.optim.AdamW(model.parameters())
    tokens = torch.randint(WORDS, (BATCH, LENGTH + 1)).to(device)

    def step() -> float:
        Square.kernel_seconds, start = 0, time.process_time()
        optimiser.zero_grad()
        x = embed(tokens[:, :-1])
        for layer in layers:
            x = layer(x)
        loss = nn.functional.cross_entropy(head(Square.apply(x.contiguous())).flatten(0, 1), tokens[:, 1:].flatten())
        loss.backward()
        optimiser.step()
        loss.item()
        return time.process_time() - start - Square.kernel_seconds

    return step


def main() -> None:
    torch.set_num_threads(1)
    layers = [nn.TransformerEncoderLayer(WIDTH, 4, 4 * WIDTH, dropout=0, batch_first=True) for _ in range(LAYERS)]
    model = nn.ModuleList([nn.Embedding(WORDS, WIDTH), *layers, nn.Linear(WIDTH, WORDS)])
    steps = [timer_of(model, device) for device in ("cpu", "cuda")]
    rounds = [[step() for step in steps] for _ in range(ROUNDS + 1)][1:]
    plain, emulated = (statistics.median(times) for times in zip(*rounds, strict=True))
    print(
        f"{sum(each.numel() for each in model.parameters()) / 1e6:.1f} million parameters: {plain:.3f} s on the CPU, "
        f"{emulated:.3f} s on the device, {emulated / plain:.2f} times (CPU time of a step, medians of {ROUNDS})"
    )


if __name__ == "__main__":
    main()
