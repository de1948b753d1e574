"""Installs the last commit as users do, and uses it far from the checkout, with this environment's dependencies."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig

import pytest
from PIL import Image

from support import ROOT, picture

pytestmark = pytest.mark.packaging


def run(*command, **options):
    return subprocess.run(list(map(str, command)), check=True, stdout=subprocess.PIPE, text=True, **options).stdout


@pytest.mark.parametrize("route", ["wheel from sdist", "git"])
def test_an_installed_package_trains_and_solves(route, tmp_path):
    source, site, work = tmp_path / "source", tmp_path / "site", tmp_path / "work"
    run("git", "clone", "--quiet", ROOT, source)
    package = f"git+file://{source}"
    if route != "git":
        run(sys.executable, "-m", "build", "--no-isolation", source)
        (package,) = source.glob("dist/*.whl")
    run(sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", site, package)
    shutil.rmtree(source)
    assert (site / "posdiff/py.typed").exists()
    assert (site / "posdiff/evaluation/report/page.html").exists()

    work.mkdir()
    Image.fromarray(picture("4x4")).save(work / "a.png")
    env = os.environ | {"PYTHONPATH": f"{site}{os.pathsep}{sysconfig.get_path('purelib')}"}
    posdiff = (sys.executable, "-S", "-m", "posdiff")  # -S: without the editable install's import hook
    run(*posdiff, "train", "train.steps=2", "task.grids=3x3", "method.patience=5", cwd=work, env=env)
    for model in ("puzzle", "gallagher", "runs/demo"):
        solved = run(
            *posdiff, "solve", "a.png", "--grid", "4x4", "--model", model, "--out", "b.png", "--json", cwd=work, env=env
        )
        assert sorted(json.loads(solved)["slots"]) == list(range(16))
