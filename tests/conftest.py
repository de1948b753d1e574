import os
from importlib.util import find_spec

import pytest
import torch

if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"  # before Triton is imported
    if find_spec("triton"):
        import quick_interpreter

        quick_interpreter.install()
os.environ.setdefault("OMP_NUM_THREADS", "1")  # of the processes that tests start
torch.set_num_threads(1)
# So that no client looks for a service beyond loopback.
os.environ.update(AWS_EC2_METADATA_DISABLED="true", MLFLOW_DISABLE_TELEMETRY="true", HF_HUB_DISABLE_TELEMETRY="1")
os.environ.update(WANDB_MODE="offline", WANDB_ERROR_REPORTING="false")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["POSDIFF_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(autouse=True)
def no_backbone_for_standing_upright(request, monkeypatch):
    """Only tests that ask for it download one."""
    if not request.node.get_closest_marker("downloads"):
        monkeypatch.setattr("posdiff.puzzle.upright._network", lambda: None)


@pytest.fixture(scope="session")
def corpus(tmp_path_factory):
    """Small shards of each task, and a tiny language model, all made here."""
    from support import Corpus

    return Corpus(tmp_path_factory.mktemp("corpus"))


@pytest.fixture
def hub(tmp_path, monkeypatch):
    from huggingface_hub import constants

    from serving import Hub, serving

    mock = Hub()
    with serving(lambda request: mock.respond(request)) as url:
        template = url + "/{repo_id}/resolve/{revision}/{filename}"
        settings = {"ENDPOINT": url, "HUGGINGFACE_CO_URL_TEMPLATE": template, "HF_HUB_CACHE": str(tmp_path / "hub")}
        for name, value in (settings | {"HF_HUB_OFFLINE": False, "HF_HUB_DISABLE_IMPLICIT_TOKEN": True}).items():
            monkeypatch.setattr(constants, name, value)
        yield mock
