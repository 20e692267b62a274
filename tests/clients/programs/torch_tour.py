"""Correct PyTorch programs, each compared with the CPU or with a known result. The arguments name the parts to run."""

import copy
import io
import sys
import threading
import traceback

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel

PARTS = {}


def part(function):
    PARTS[function.__name__] = function
    return function


def close(got, wanted, tolerance=1e-4):
    torch.testing.assert_close(got, wanted, rtol=tolerance, atol=tolerance, check_device=False, check_dtype=tolerance < 1e-2)


def same_on_both(function, *inputs, tolerance=1e-4):
    close(function(*[each.cuda() for each in inputs]), function(*[each.clone() for each in inputs]), tolerance)


def gradients(model, *inputs):
    output = model(*inputs)
    output = output[0] if isinstance(output, tuple) else output
    return output, torch.autograd.grad(output.float().sin().sum(), list(model.parameters()))


def trains_as_on_cpu(model, *inputs, tolerance=1e-4):
    twin = copy.deepcopy(model).cuda()
    close(gradients(twin, *[each.cuda() for each in inputs]), gradients(model, *inputs), tolerance)
    close(list(twin.buffers()), list(model.buffers()))


def small_model():
    return nn.Sequential(nn.Linear(8, 16), nn.GELU(), nn.LayerNorm(16), nn.Linear(16, 2))


@part
def operators():
    x, index = torch.randn(6, 8), torch.tensor([4, 0, 4, -1])
    same_on_both(lambda x: (x % 0.3, 2**x, x.int() & 3, torch.xlogy(2, x.abs()), 1 - x, x // 0.5), x)
    same_on_both(lambda x, i: (x[i], x[:, i], x[x > 0], x[i.cpu(), 1::2], x.t().flip(0)[i]), x, index)
    same_on_both(lambda x: (x[::2, 1::3].mul_(3), x)[1], x)
    same_on_both(lambda x: torch.add(x, 1, out=x.new_empty(0)), x)
    same_on_both(lambda x: torch.max(x, 1, out=(x.new_empty(6), x.new_empty(0, dtype=torch.long))), x)
    same_on_both(lambda x: torch.fft.irfft2(torch.fft.rfft2(x).conj()), x)
    same_on_both(lambda z: z.conj() @ z.T, torch.randn(3, 3, dtype=torch.complex64))
    same_on_both(lambda x: (torch.linalg.cholesky(x @ x.T), torch.linalg.pinv(x)), x, tolerance=1e-3)
    same_on_both(lambda x: torch.vmap(torch.func.grad(lambda row: row.sin().sum()))(x), x)
    close(torch.fft.rfft(x.cuda().half()).cfloat(), torch.fft.rfft(x), 2e-2)
    narrow = torch.tensor([-256, 256], dtype=torch.bfloat16, device="cuda")  # It cannot hold 257.
    assert ((narrow + 257)[0].item(), (257 - narrow)[1].item(), narrow.sub_(257)[1].item()) == (1, 1, -1)
    with torch.device("cuda"), torch.inference_mode():
        assert torch.arange(4).add_(1).tolist() == [1, 2, 3, 4] and torch.tril_indices(2, 2).is_cuda


@part
def refusals():
    x = torch.ones(4, 4, device="cuda")
    for attempt, words in (
        (lambda: x + torch.ones(4), "same device"),
        (lambda: x.long() @ x.long(), "not implemented for 'Long'"),
        (lambda: x @ x.half(), "dtype"),
        (lambda: x.view(-1)[1:].add_(x.view(-1)[:-1]), "single memory location"),
        (lambda: x.normal_(generator=torch.Generator()), "generator"),
    ):
        with pytest.raises(RuntimeError, match=words):
            attempt()
    with pytest.raises(torch.OutOfMemoryError, match="out of memory"):
        torch.empty(1 << 38, device="cuda")


@part
def partly_written_tensors():
    cache = torch.empty(8, 4, device="cuda")
    rows = torch.tensor([1, 5], device="cuda")
    cache[rows] = 2.0
    cache.index_copy_(0, rows + 1, cache[rows] + 1)
    cache.index_add_(0, rows, cache.index_select(0, rows))
    is_written = torch.tensor([0, 1, 1, 0, 0, 1, 1, 0], device="cuda").bool()[:, None]
    assert torch.where(is_written, cache, 0).sum() == cache.masked_fill(~is_written, 0).sum() == 56
    assert torch.cat([cache, cache]).t().contiguous().double()[:, 9:11].sum() == 28
    assert cache.gather(0, rows[:, None]).sum() == 8 and F.embedding_bag(rows[None], cache).sum() == 16
    assert torch.addmm(torch.empty(2, 2, device="cuda"), cache[1:3], cache[1:3].T, beta=0).sum() == 196
    assert torch.empty(9, device="cuda").uniform_().lt(1).all() and not torch.empty(9, device="cuda").zero_().any()


@part
def layers():
    image, sequence = torch.randn(2, 4, 8, 8), torch.randn(5, 3, 8)
    torch.backends.cudnn.enabled = torch.backends.cudnn.benchmark = True
    convolutions = nn.Conv2d(4, 4, 3, groups=4), nn.BatchNorm2d(4), nn.ConvTranspose2d(4, 2, 2), nn.GroupNorm(1, 2)
    trains_as_on_cpu(nn.Sequential(*convolutions), image, tolerance=1e-3)
    trains_as_on_cpu(nn.LSTM(8, 6, 2, bidirectional=True), sequence)
    trains_as_on_cpu(nn.GRU(8, 6), sequence)
    trains_as_on_cpu(nn.Sequential(nn.Linear(8, 8), nn.RMSNorm([3, 8])), sequence)
    encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(8, 2, 16, batch_first=True), 1).eval()
    with torch.no_grad():  # The fast path, through nested tensors.
        padding = torch.arange(3) > torch.tensor([2, 1, 0, 2, 1])[:, None]
        same_on_both(lambda x, mask: encoder.to(x.device)(x, src_key_padding_mask=mask), sequence, padding)


@part
def attention():
    def attend(*inputs, **options):
        inputs = [each.detach().requires_grad_() for each in inputs]
        output = F.scaled_dot_product_attention(*inputs, **options)
        return output, torch.autograd.grad(output.float().sin().sum(), inputs)

    q, k, v = torch.randn(3, 2, 4, 16, 16).half()
    for backend, inputs, options in (
        (SDPBackend.FLASH_ATTENTION, (q, k, v), {"is_causal": True}),
        (SDPBackend.FLASH_ATTENTION, (q, k[:, :2], v[:, :2]), {"enable_gqa": True, "scale": 0.1}),
        (SDPBackend.EFFICIENT_ATTENTION, (q, k, v[..., :8].contiguous(), q[:1]), {}),
        (SDPBackend.EFFICIENT_ATTENTION, (q[:, :, :5], k, v), {"is_causal": True}),
    ):
        with sdpa_kernel(backend):
            got = attend(*[each.cuda() for each in inputs], **options)
        with sdpa_kernel(SDPBackend.MATH):
            close(got, attend(*[each.float() for each in inputs], **options), 2e-2)
    # With the identity as the value, the output is the weights after dropout, which the backward step must make again.
    identity = torch.eye(16, device="cuda").expand(2, 4, 16, 16).clone()
    weights, (_, _, of_value) = attend(q.cuda().float(), k.cuda().float(), identity, dropout_p=0.5)
    assert 0.45 < weights.eq(0).float().mean() < 0.55
    close(of_value, weights.mT @ weights.cos())


@part
def jagged_attention():
    sequences = [torch.randn(length, 2, 16).half().float() for length in (3, 7)]
    whole = torch.cat(sequences).requires_grad_()
    heads = [each.transpose(0, 1) for each in whole.split([3, 7])]
    wanted = torch.cat([F.scaled_dot_product_attention(each, each, each).transpose(0, 1) for each in heads])
    for dtype in torch.float16, torch.float32:
        values = whole.detach().to("cuda", dtype).requires_grad_()
        x = torch.nested.nested_tensor_from_jagged(values, torch.tensor([0, 3, 10], device="cuda")).transpose(1, 2)
        got = F.scaled_dot_product_attention(x, x, x).transpose(1, 2).values()
        close(got, wanted, 2e-2)
        close(*(torch.autograd.grad(y.sin().sum(), x, retain_graph=True) for y, x in ((got, values), (wanted, whole))), 2e-2)


@part
def optimisers():
    model, x = small_model(), torch.randn(4, 8)

    def trained(device, **options):
        twin = copy.deepcopy(model).to(device)
        optimiser = torch.optim.AdamW(twin.parameters(), **options)
        for _ in range(3):
            optimiser.zero_grad()
            twin(x.to(device)).square().sum().backward()
            nn.utils.clip_grad_norm_(twin.parameters(), 1)
            optimiser.step()
        return list(twin.parameters())

    for options in {"foreach": True}, {"fused": True}, {"capturable": True}:
        close(trained("cuda", **options), trained("cpu"))


@part
def mixed_precision():
    model, x = small_model(), torch.randn(4, 8)
    twin, scaler = copy.deepcopy(model).cuda(), torch.amp.GradScaler(init_scale=256)
    optimiser = torch.optim.SGD(twin.parameters(), 0.1)
    with torch.autocast("cuda"):
        logits = twin(x.cuda())
        loss = logits.log_softmax(1)[:, 0].mean()
    assert (logits.dtype, loss.dtype) == (torch.float16, torch.float32)
    scaler.scale(loss).backward()
    scaler.step(optimiser)
    scaler.update()
    model(x).log_softmax(1)[:, 0].mean().backward()
    close([p.grad for p in twin.parameters()], [p.grad for p in model.parameters()], 1e-2)


@part
def random_numbers():
    def draws(generator=None):
        return torch.rand(50, device="cuda", generator=generator), torch.randperm(50, device="cuda", generator=generator)

    torch.manual_seed(3)
    on_host, state = torch.get_rng_state(), torch.cuda.get_rng_state()
    first, second = draws(), draws()
    assert not first[0].equal(second[0]) and torch.get_rng_state().equal(on_host)
    torch.cuda.set_rng_state(state)
    close(draws(), first)
    close(draws(torch.Generator("cuda").manual_seed(3)), first)
    x = torch.ones(100, device="cuda", requires_grad=True)
    y = torch.utils.checkpoint.checkpoint(lambda x: F.dropout(x) * x, x, use_reentrant=False)
    close(torch.autograd.grad(y.sum(), x)[0], 2 * y)


@part
def sparse():
    x = torch.randn(6, 6).relu()
    same_on_both(lambda x: (x.to_sparse() + x.t().to_sparse()).coalesce().to_dense(), x)
    same_on_both(lambda x: torch.sparse.mm(x.to_sparse(), x) + x.to_sparse_csr() @ x, x)
    same_on_both(lambda x: x.to_sparse().add_(x.t().to_sparse()).mul(2).to_sparse_csc().to_dense(), x)
    table = nn.Embedding(9, 3, sparse=True).cuda()
    before = table.weight.detach().clone()
    table(torch.tensor([2, 2], device="cuda")).sum().backward()
    torch.optim.SGD(table.parameters(), 1).step()
    close((before - table.weight).sum(1), torch.eye(9)[2] * 6)


@part
def streams():
    main, side = torch.cuda.current_stream(), torch.cuda.Stream()
    halves, index = torch.zeros(8, 6, device="cuda"), torch.tensor([0, 2], device="cuda")
    side.wait_stream(main)
    with torch.cuda.stream(side):
        halves[:4, ::2] += 1
        halves[4:][index] = 3.0
        loaded = torch.ones(64).pin_memory().to("cuda", non_blocking=True)
    halves[:4, 1::2] += 2
    halves[4:][index + 1] = 4.0
    main.wait_stream(side)
    loaded.record_stream(main)
    total = loaded.sum() + halves.sum()
    del loaded
    with torch.cuda.stream(side):
        torch.ones(64, device="cuda")
    arrived, event = total.to("cpu", non_blocking=True), torch.cuda.Event()
    event.record()
    event.synchronize()
    assert arrived == 64 + 36 + 84


@part
def waits_of_the_host():
    x, mask = torch.ones(4, device="cuda"), torch.arange(4, device="cuda") < 3
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        assert torch.equal(x, x[:])  # It has read all of x once it answers.
    x += 1
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        x.index_put_((mask,), torch.tensor(0.0))  # It does not wait, so it may be captured.
    graph.replay()
    assert x.tolist() == [0, 0, 0, 2]


@part
def threads():
    total = torch.zeros(1000, device="cuda")
    workers = [threading.Thread(target=lambda: [total.add_(1) for _ in range(50)]) for _ in range(3)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    assert total.eq(150).all()


@part
def graphs():
    model, batches = small_model(), torch.randn(4, 5, 8)
    twin, static = copy.deepcopy(model).cuda(), batches[0].cuda()

    def step(model, optimiser, x):
        optimiser.zero_grad()
        model(x).square().mean().backward()
        optimiser.step()

    optimiser, side = torch.optim.Adam(twin.parameters(), capturable=True), torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        step(twin, optimiser, static)
    torch.cuda.current_stream().wait_stream(side)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        step(twin, optimiser, static)
        noise = torch.rand(8, device="cuda")
        choice = torch.multinomial(noise, 2, replacement=True)
    seen = set()
    for batch in batches[1:]:
        static.copy_(batch)
        graph.replay()
        seen.add((noise[0].item(), choice[0].item()))
    reference = torch.optim.Adam(model.parameters())
    for batch in batches:
        step(model, reference, batch)
    close(list(twin.parameters()), list(model.parameters()))
    assert len(seen) == 3
    graphed = torch.cuda.make_graphed_callables(copy.deepcopy(model).cuda(), (static,))
    close(gradients(graphed, batches[1].cuda()), gradients(model, batches[1]))


@part
def several_devices():
    x, last = torch.randn(4, 6), torch.device("cuda", torch.cuda.device_count() - 1)
    close(x.cuda().t().to(last, torch.float64).exp().cuda(0), x.t().double().exp())
    close(torch.zeros(4, 12, device=last)[:, ::2].copy_(x.cuda()[0]), x[0].expand(4, 6))
    first, second = copy.deepcopy(model := small_model()).cuda(), copy.deepcopy(model[2:]).to(last)
    output = second(first[:2](x.view(3, 8).cuda()).to(last))
    close(torch.autograd.grad(output.sin().sum(), first[0].weight)[0], gradients(model, x.view(3, 8))[1][0])


@part
def memory_statistics():
    before = torch.cuda.memory_allocated()
    torch.cuda.reset_peak_memory_stats()
    x = torch.empty(1000, device="cuda")
    assert torch.cuda.memory_allocated() == torch.accelerator.memory_allocated() == before + 4096 <= torch.cuda.memory_reserved()
    del x
    torch.cuda.empty_cache()
    assert (torch.cuda.memory_allocated(), torch.cuda.max_memory_allocated()) == (before, before + 4096)
    assert "Allocated memory" in torch.cuda.memory_summary()
    assert all(segment["total_size"] for segment in torch.cuda.memory_snapshot())  # NCCL's process groups take one.


@part
def data():
    samples = torch.utils.data.TensorDataset(torch.arange(12.0))
    loader = torch.utils.data.DataLoader(samples, batch_size=4, num_workers=1, pin_memory=True)
    assert sum(batch.cuda(non_blocking=True).sum() for (batch,) in loader) == 66
    torch.save(torch.eye(3, device="cuda").t()[1:], file := io.BytesIO())
    assert repr(torch.load(io.BytesIO(file.getvalue()))[0]) == "tensor([0., 1., 0.], device='cuda:0')"


@part
def custom_operator():
    @torch.library.custom_op("tour::cube", mutates_args=(), device_types="cuda")
    def cube(x: torch.Tensor) -> torch.Tensor:
        return x * x * x

    cube.register_fake(torch.empty_like)
    cube.register_autograd(lambda context, grad: grad, setup_context=lambda ctx, inputs, output: None)
    x = torch.randn(5, device="cuda", requires_grad=True)
    torch.library.opcheck(cube, (x,))
    close(torch.compile(lambda x: cube(x).nonzero().sum() + cube(x), backend="aot_eager")(x), x**3 + 10)


@part
def compiled_with_graphs():
    model = nn.Sequential(nn.Linear(8, 8), nn.ReLU(), nn.Linear(8, 2))
    compiled = torch.compile(copy.deepcopy(model).cuda(), mode="reduce-overhead")
    for x in torch.randn(3, 4, 8):
        close(gradients(compiled, x.cuda()), gradients(model, x))


if __name__ == "__main__":
    failed = []
    for name in sys.argv[1:] or PARTS:
        torch.manual_seed(0)
        try:
            PARTS[name]()
        except BaseException:
            traceback.print_exc()
            failed.append(name)
    sys.exit(f"failed: {failed}" if failed else 0)
