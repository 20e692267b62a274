"""PyTorch's products of MXFP8 and NVFP4 matrices, on numbers whose sums are exact."""

import torch

SIZES = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6])
E2M1 = torch.cat([SIZES, -SIZES])
DEPTH = 256


def tiled(scales):
    """In cuBLAS's tiles of 128 rows by 4 columns."""
    rows, columns = scales.shape
    padded = torch.nn.functional.pad(scales.view(torch.uint8), (0, 0, 0, -rows % 128))
    return padded.view(-1, 4, 32, columns // 4, 4).permute(0, 3, 2, 1, 4).flatten().view(scales.dtype)


def draw(rows, is_fp4):
    """A matrix and its scales on the device, and their product on the CPU."""
    block, scale_type = (16, torch.float8_e4m3fn) if is_fp4 else (32, torch.float8_e8m0fnu)
    codes = torch.randint(16, (rows, DEPTH))
    scales = 2.0 ** torch.randint(-1, 2, (rows, DEPTH // block))
    packed = (codes[:, ::2] | codes[:, 1::2] << 4).to(torch.uint8).view(torch.float4_e2m1fn_x2)
    matrix = packed if is_fp4 else E2M1[codes].to(torch.float8_e4m3fn)
    return matrix.cuda(), tiled(scales.to(scale_type)).cuda(), E2M1[codes] * scales.repeat_interleave(block, 1)


for is_fp4 in False, True:
    (a, a_scales, left), (b, b_scales, right) = draw(160, is_fp4), draw(128, is_fp4)
    product = torch._scaled_mm(a, b.t(), a_scales, b_scales, out_dtype=torch.bfloat16)
    assert torch.equal(product.cpu(), (left @ right.T).bfloat16())
