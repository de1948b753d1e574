"""What pyproject.toml cannot say: the C++ extension, and packages that live outside posdiff/."""

import sys
from glob import glob

from pybind11.setup_helpers import ParallelCompile, Pybind11Extension
from setuptools import find_packages, setup

ParallelCompile().install()

setup(
    packages=[*find_packages(include=["posdiff", "posdiff.*"]), "posdiff.configs", "posdiff_kernels"],
    package_dir={"posdiff.configs": "configs", "posdiff_kernels": "kernels/posdiff_kernels"},
    package_data={
        "posdiff": ["py.typed", "weights/*", "evaluation/report/*.html"],
        "posdiff.configs": ["*/*.yaml"],
        "posdiff_kernels": ["py.typed", "*.pyi", "*.json"],
    },
    include_package_data=False,
    ext_modules=[
        Pybind11Extension(
            "posdiff_kernels._C",
            sorted(glob("csrc/**/*.cpp", recursive=True)),
            depends=sorted(glob("csrc/**/*.h", recursive=True)),
            cxx_std=17,
            # Fused multiply-adds would break ties differently from one processor to the next.
            extra_compile_args=[] if sys.platform == "win32" else ["-O3", "-ffp-contract=off"],
        )
    ],
)
