"""Bugs that involve only PyTorch's own operators. Each marked line must be named by a finding of that kind."""

import contextlib

import torch

main, side = torch.cuda.current_stream(), torch.cuda.Stream()
rows = torch.tensor([1, 2], device="cuda")


def half_written():
    x = torch.empty(4, 4, device="cuda")
    x[:2] = 1
    return x


def ready():
    x = torch.zeros(4, 4, device="cuda")
    torch.cuda.synchronize()
    return x


half_written().sum()  # uninitialized-read
half_written()[3, 3].item()  # uninitialized-read
half_written().add_(1)  # uninitialized-read
half_written().index_add_(0, rows, ready()[:2])  # uninitialized-read
half_written()[rows].exp()  # uninitialized-read
torch.cat([ready(), half_written()]).t().half()[:, 6].exp()  # uninitialized-read
ready().index_copy_(0, rows, half_written()[1:3])[2].exp()  # uninitialized-read
torch.addmm(half_written(), ready(), ready())  # uninitialized-read

x = ready()
with torch.cuda.stream(side):
    x[:, 1] += 1
x[2].sum()  # stream-race

x = ready()
with torch.cuda.stream(side):
    x[rows] = 1.0
x[2:].sum()  # stream-race

with torch.cuda.stream(side):
    x = torch.ones(8, device="cuda")
main.wait_stream(side)
x.sum()
del x  # use-after-free
with torch.cuda.stream(side):
    torch.ones(8, device="cuda")

print(torch.empty(3, 4, device="cuda"))  # uninitialized-read

pinned = torch.ones(1024).pin_memory()
x = pinned.to("cuda", non_blocking=True)
pinned[5] = 2  # host-race
torch.cuda.synchronize()

with contextlib.suppress(IndexError):
    ready()[rows + 5]  # assert

x = ready()
with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
    y = x + 1  # use-after-free
del x
torch.cuda.empty_cache()
graph.replay()

x = ready()
x.untyped_storage().resize_(16)
with contextlib.suppress(RuntimeError):
    x.sum()  # out-of-bounds
