"""With this folder on PYTHONPATH, every Python process has the pretend CUDA device: ranks and launchers too."""

import os

os.environ["TRITON_INTERPRET"] = "1"  # before Triton is imported

import quick_interpreter
from pretend_cuda import install

quick_interpreter.install()
install()
