"""Two ranks under torchrun train one model over NCCL. Their gradients must be those of the whole batch on the CPU."""

import copy

import torch
import torch.distributed as dist
from torch import nn

dist.init_process_group("nccl", device_id=torch.device("cuda", 0))
rank = dist.get_rank()
torch.manual_seed(0)
model, x = nn.Sequential(nn.Linear(8, 6), nn.Tanh(), nn.Linear(6, 2)), torch.randn(10, 8)
twin = nn.parallel.DistributedDataParallel(copy.deepcopy(model).cuda())
for _ in range(2):
    twin(x.chunk(2)[rank].cuda()).square().mean().backward()
    model(x).square().mean().backward()
for got, wanted in zip(twin.parameters(), model.parameters(), strict=True):
    torch.testing.assert_close(got.grad.cpu(), wanted.grad, rtol=1e-4, atol=1e-4)

own, other = torch.full((3,), rank, device="cuda"), torch.empty(3, dtype=torch.long, device="cuda")
for request in dist.batch_isend_irecv([dist.P2POp(dist.isend, own, 1 - rank), dist.P2POp(dist.irecv, other, 1 - rank)]):
    request.wait()
assert other.tolist() == [1 - rank] * 3
dist.barrier()
dist.destroy_process_group()
