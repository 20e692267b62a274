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
    from cudaemu.pytorch import kernels, memory

    memory.install()
    _keep_cudnn_off()
    vars(torch.cuda.graphs)["torch"] = _TorchWithClearedGradients(torch.__name__)
    # At once, so that kernels which the program registers come after ours. But to ask about PTX would forbid forking.
    library = kernels.register()
    torch.cuda._lazy_call(lambda: library.reset() if _has_loadable_ptx() else kernels.adapt_device_calls())


def _has_loadable_ptx() -> bool:
    major, minor = torch.cuda.get_device_capability()
    device = 10 * major + minor
    targets = [name.removeprefix("compute_") for name in torch.cuda.get_arch_list() if name.startswith("compute_")]
    # A target with a suffix, such as 90a, is not for later devices.
    return any(int(target) <= device if target.isdigit() else int(target[:-1]) == device for target in targets)


def _keep_cudnn_off() -> None:
    """cuDNN cannot run here. PyTorch does without it, so a program that switches it on changes nothing."""
    switch = torch._C._set_cudnn_enabled

    def leave_off(_wanted: Any) -> None:
        switch(False)

    leave_off(None)
    torch._C._set_cudnn_enabled = leave_off
    vars(type(torch.backends.cudnn))["enabled"].setter = leave_off
    torch.backends.cuda.enable_cudnn_sdp(False)
