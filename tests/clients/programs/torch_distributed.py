"""Two processes train one model over Gloo. Their gradients must be those of the whole batch on the CPU."""

import copy
import sys

import torch
import torch.distributed as dist
from torch import nn


def train(rank, meeting_place):
    dist.init_process_group("gloo", f"file://{meeting_place}", rank=rank, world_size=2)
    torch.manual_seed(0)
    model, x = nn.Sequential(nn.Linear(8, 6), nn.BatchNorm1d(6), nn.Tanh(), nn.Linear(6, 2)), torch.randn(10, 8)
    twin = nn.parallel.DistributedDataParallel(nn.SyncBatchNorm.convert_sync_batchnorm(copy.deepcopy(model)).cuda())
    for _ in range(2):
        twin(x.chunk(2)[rank].cuda()).square().mean().backward()
        model(x).square().mean().backward()
    for got, wanted in zip(twin.parameters(), model.parameters(), strict=True):
        torch.testing.assert_close(got.grad.cpu(), wanted.grad, rtol=1e-4, atol=1e-4)
    torch.testing.assert_close(list(twin.buffers()), list(model.buffers()), check_device=False)
    dist.destroy_process_group()


if __name__ == "__main__":
    # Counting the devices must not stop a child from using them.
    assert torch.cuda.device_count() == 1
    torch.multiprocessing.start_processes(train, (sys.argv[1],), nprocs=2, start_method="fork")
