"""What a Python program meets under the launcher, with no client installed."""

import os
import sys


def test_only_the_users_sitecustomize_shows(cudaemu, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("greeting = 'mine'\n")
    program = (
        "import sys, sitecustomize; print(sitecustomize.greeting, [n for n in sys.modules if 'cudaemu' in n or n == 'ctypes'])"
    )
    done = cudaemu("run", sys.executable, "-c", program, env=os.environ | {"PYTHONPATH": str(tmp_path)})
    assert (done.returncode, done.stdout) == (0, "mine []\n")


def test_a_client_is_adapted_when_the_wheels_package_comes_first(cudaemu, tmp_path):
    for name in ("cudaemu/__init__.py", "jax/__init__.py", "jax/_src/__init__.py", "jax/_src/hardware_utils.py"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    done = cudaemu("run", sys.executable, "-c", "import jax._src.hardware_utils as it; print(it.has_visible_nvidia_gpu())")
    assert (done.returncode, done.stdout) == (0, "True\n")


def test_nvml_describes_the_device_and_lets_the_program_fork(cudaemu):
    program = """
import ctypes as c, os
nvml, count, device, name = c.CDLL("libnvidia-ml.so.1"), c.c_uint(), c.c_void_p(), c.create_string_buffer(96)
print(nvml.nvmlDeviceGetCount_v2(c.byref(count)), nvml.nvmlInit(), nvml.nvmlDeviceGetCount_v2(c.byref(count)), count.value)
print(nvml.nvmlDeviceGetHandleByIndex_v2(2, c.byref(device)), nvml.nvmlDeviceGetHandleByIndex_v2(1, c.byref(device)))
print(nvml.nvmlDeviceGetName(device, name, 4), nvml.nvmlDeviceGetName(device, name, 96), name.value.decode(), flush=True)
if os.fork() == 0:
    os._exit(c.CDLL("libcuda.so.1").cuInit(0))
print(os.wait()[1])
"""
    done = cudaemu("run", "--device", "t4", "--set", "executive.deviceCount=2", sys.executable, "-c", program)
    assert (done.returncode, done.stdout) == (0, "1 0 0 2\n2 0\n7 0 Tesla T4 (cudaemu)\n0\n")
