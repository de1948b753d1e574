"""What this installation can and cannot do."""

import platform
import shutil
from importlib.metadata import PackageNotFoundError, version

import torch

import posdiff
from posdiff.io.staging import cache_folder
from posdiff.nn import ops
from posdiff.nn.hardware import default_device, device_name, has_fast_bf16

_NEEDED_FOR = {
    "torch": "everything",
    "deepspeed": "training",
    "triton": "GPU kernels",
    "torch-geometric": "the pyg backend",
    "transformers": "sentences and stories",
    "timm": "image encoders",
    "webdataset": "shards",
}


def examine_installation() -> dict[str, str | list[str]]:
    found, missing = {"posdiff": posdiff.__version__, "python": platform.python_version()}, []
    for package, purpose in _NEEDED_FOR.items():
        try:
            found[package] = version(package)
        except PackageNotFoundError:
            missing.append(f"{package}, for {purpose}")
    if not torch.cuda.is_available():
        missing.append("a CUDA GPU, for the Triton kernels")
    if not shutil.which("sbatch"):
        missing.append("sbatch, for cluster jobs")
    devices = [torch.device("cpu"), *(torch.device("cuda", index) for index in range(torch.cuda.device_count()))]
    return {
        **found,
        "devices": [f"{device}: {device_name(device)}" for device in devices],
        "backend": ops.chosen_backend(default_device()),
        "training precision": "bf16" if has_fast_bf16(default_device()) else "fp32",
        "cache": str(cache_folder()),
        "missing": missing,
    }
