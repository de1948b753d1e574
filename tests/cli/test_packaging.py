"""Installs the last commit as users do, and uses it far from the checkout, with this environment's dependencies."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig

import pytest
from PIL import Image

from support import BIN, ROOT, picture, shell_blocks

pytestmark = pytest.mark.packaging


def run(*command, **options):
    return subprocess.run(list(map(str, command)), check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def installed(package, folder):
    """The environment of a shell in which `posdiff` is that package."""
    run(sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", folder, package)
    assert (folder / "posdiff/py.typed").exists()
    script = folder / "bin/posdiff"
    # -S: without the editable install's import hook
    script.write_text(f"#!{sys.executable} -S\n" + script.read_text().partition("\n")[2])
    path = os.pathsep.join([str(script.parent), str(BIN), os.environ["PATH"]])
    return os.environ | {"PYTHONPATH": f"{folder}{os.pathsep}{sysconfig.get_path('purelib')}", "PATH": path}


def cloned(folder):
    run("git", "clone", "--quiet", ROOT, folder / "source")
    return folder / "source"


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    source = cloned(folder := tmp_path_factory.mktemp("wheel"))
    run(sys.executable, "-m", "build", "--no-isolation", source)
    env = installed(*source.glob("dist/*.whl"), folder / "site")
    shutil.rmtree(source)
    return env


def test_the_readmes_paragraph_is_ordered_from_a_wheel(wheel, tmp_path):
    (command,) = (block for block in shell_blocks("README.md") if block.startswith("posdiff order"))
    promised = [line[2:] for line in (ROOT / "README.md").read_text("utf-8").splitlines() if line.startswith("> ")]
    assert run("bash", "-euc", command, cwd=tmp_path, env=wheel).split() == " ".join(promised).split()


def test_the_tutorial_runs_from_a_wheel(wheel, tmp_path):
    printed = run("bash", "-euc", "".join(shell_blocks("docs/tutorial.md")), cwd=tmp_path, env=wheel)
    rows = [line.split(" | ")[0][2:] for line in printed.splitlines() if line.startswith("| ")]
    assert rows[2:] == [r"runs/seed\* (2 seeds)", "runs/untrained", "gallagher", "puzzle"]
    assert all((tmp_path / name).exists() for name in ("report.html", "solved.png", "for-the-hub/README.md"))


def test_a_package_from_git_solves(tmp_path):
    source = cloned(tmp_path)
    env = installed(f"git+file://{source}", tmp_path / "site")
    shutil.rmtree(source)
    Image.fromarray(picture("4x4")).save(tmp_path / "a.png")
    solved = run("posdiff", "solve", "a.png", "--grid", "4x4", "--json", cwd=tmp_path, env=env)
    assert json.loads(solved)["slots"] == list(range(16))
