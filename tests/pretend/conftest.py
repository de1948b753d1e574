import warnings

import pytest

from posdiff.training.cluster import Cluster


@pytest.fixture(autouse=True)
def _no_silent_fallback():
    warnings.filterwarnings("error", "not using the Triton|going on without a CUDA graph")


@pytest.fixture(scope="session")
def cluster():
    return Cluster.join()
