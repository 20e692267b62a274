"""Lets PyTorch run on the emulator as it is installed. docs/pytorch.md says what users see."""

from types import ModuleType
from typing import Any

import torch


class _TorchWithClearedGradients(ModuleType):
    """`make_graphed_callables` warms up on gradients that it never wrote, and drops the results. That is no bug of a user's."""

    def __getattr__(self, name: str) -> Any:
        return getattr(torch, "zeros_like" if name == "empty_like" else name)


def adapt(_module: ModuleType) -> None:
    """Runs as `import torch` ends. It makes no CUDA call, so the program may still fork."""
    if torch.version.cuda is None:
        return
    from cudaemu.pytorch import memory

    memory.install()
    _keep_cudnn_off()
    vars(torch.cuda.graphs)["torch"] = _TorchWithClearedGradients(torch.__name__)
    flags = torch._C._cuda_getArchFlags().split()
    targets = [flag.removeprefix("compute_") for flag in flags if flag.startswith("compute_")]
    if targets:
        torch.cuda._lazy_call(lambda: None if _device_loads_any(targets) else _replace_kernels())
    else:
        _replace_kernels()  # At once, so that kernels which the program registers for these operators come after ours.


def _device_loads_any(targets: list[str]) -> bool:
    """A target with a suffix, such as 90a, is not for later devices."""
    major, minor = torch.cuda.get_device_capability()
    device = 10 * major + minor
    return any(int(target) <= device if target.isdigit() else int(target[:-1]) == device for target in targets)


def _replace_kernels() -> None:
    from cudaemu.pytorch import kernels

    kernels.register()


def _keep_cudnn_off() -> None:
    """cuDNN cannot run here. PyTorch does without it, so a program that switches it on changes nothing."""
    switch = torch._C._set_cudnn_enabled

    def leave_off(_wanted: Any) -> None:
        switch(False)

    leave_off(None)
    torch._C._set_cudnn_enabled = leave_off
    vars(type(torch.backends.cudnn))["enabled"].setter = leave_off
    torch.backends.cuda.enable_cudnn_sdp(False)
