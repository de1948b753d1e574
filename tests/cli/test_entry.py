import json
import re
import shlex
import subprocess
import sys
from importlib.metadata import version

import numpy as np
import pytest
import yaml
from PIL import Image

from support import ROOT, cli, picture, shell_blocks, succeed

WITHOUT = """
import sys
sys.modules.update(dict.fromkeys(sys.argv[1].split(",")))  # importing any of these now fails
from posdiff.cli import main
main(sys.argv[2:])
"""


def run_without(modules, *arguments):
    ran = subprocess.run(
        [sys.executable, "-c", WITHOUT, modules, *map(str, arguments)], capture_output=True, text=True, check=False
    )
    assert ran.returncode == 0, ran.stderr
    return ran


def test_help_loads_no_heavy_library():
    assert "scramble" in run_without("torch,numpy,pydantic,PIL", "--help").stdout


def test_using_models_needs_no_deepspeed_and_is_quiet(corpus, tmp_path):
    Image.fromarray(np.roll(picture("3x3"), 32, 0)).save(tmp_path / "a.png")
    (tmp_path / "text.txt").write_text("finally the cat\nfirst the dog\n")
    solved = run_without(
        "deepspeed,triton", "solve", tmp_path / "a.png", "--grid", "3x3", "--out", tmp_path / "b.png", "--json"
    )
    ordered = run_without(
        "deepspeed", "order", tmp_path / "text.txt", "--model", corpus.model("sentences/cpu"), "--json"
    )
    assert [(json.loads(ran.stdout)["slots"], ran.stderr) for ran in (solved, ordered)] == [
        ([6, 7, 8, *range(6)], ""),
        ([1, 0], ""),
    ]
    (tmp_path / "text.txt").unlink()
    assert run_without("deepspeed", "pack", "puzzle", tmp_path, "--out", tmp_path / "shards").stderr == ""


def test_reading_plain_text_imports_nothing_that_a_model_or_a_picture_needs(tmp_path):
    (tmp_path / "text.txt").write_text("finally the cat\nfirst the dog\n")
    ran = run_without("torch,scipy,timm,av,pypdfium2,matplotlib", "order", tmp_path / "text.txt", "--model=random")
    assert "first the dog" in ran.stdout


@pytest.mark.parametrize(
    ("model", "absent"),
    [("puzzle", "torch._dynamo,matplotlib,scipy,timm"), ("paikin-tal", "torch,matplotlib,scipy,skimage")],
)
def test_a_solve_imports_only_what_it_needs(tmp_path, model, absent):
    Image.fromarray(picture("6x6")).save(tmp_path / "a.png")
    ran = run_without(
        absent, "solve", tmp_path / "a.png", "--grid", 6, "--model", model, "--out", tmp_path / "b.png", "--json"
    )
    assert json.loads(ran.stdout)["slots"] == list(range(36))


def test_version():
    assert succeed("--version").out == f"posdiff {version('posdiff')}\n"


def test_config_and_doctor():
    assert yaml.safe_load(succeed("config", "story/paper", "seed=4").out)["method"]["timesteps"] == 100
    assert json.loads(succeed("doctor", "--json").out)["backend"] in ("torch", "triton")


def documented_commands(path):
    blocks = [re.sub(r"(?s)<<EOF.*?EOF|\\\n", "", block) for block in shell_blocks(path)]
    return [words for block in blocks for line in block.splitlines() if (words := shlex.split(line, comments=True))]


def test_the_readmes_commands_reassemble_a_picture(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.fromarray(picture("12x12")).save("photo.jpg")
    for command in documented_commands(ROOT / "README.md"):
        if command[:2] in (["posdiff", "scramble"], ["posdiff", "solve"]):
            succeed(*command[1:])
    np.testing.assert_array_equal(Image.open("solved.png"), Image.open("photo.jpg"))


def test_documented_commands_have_real_options_configs_and_targets():
    commands = [
        command
        for path in [ROOT / "README.md", *ROOT.glob("docs/*.md")]
        for command in documented_commands(path)
        if path.name != "tutorial.md"  # it is run whole, from a wheel
    ]
    assert len(commands) > 20
    for command in commands:
        if command[0] == "make":
            assert f"\n{command[1]}:" in (ROOT / "Makefile").read_text()
        elif command[0] == "posdiff":
            known = cli(*command[1 : 3 if command[1] == "pack" else 2], "--help").out
            assert all(word in known for word in command if word.startswith("--")), command
        if starts := [
            at
            for at, word in enumerate(command)
            if word == "train.py" or command[at - 1 : at + 1] == ["posdiff", "train"]
        ]:
            succeed("config", *(word for word in command[starts[0] + 1 :] if "$" not in word))


LEAVING = """
import atexit, os, sys
from posdiff.training.stopping import leaving_without_finalising
class Late:
    def __del__(self, write=os.write):
        write(2, b"finalised")
late = Late()
atexit.register(print, "cleaned up", end="")
with leaving_without_finalising():
    sys.exit(int(sys.argv[1]))
"""


@pytest.mark.parametrize(("status", "said"), [(0, ""), (75, "finalised")])
def test_a_rank_that_succeeds_cleans_up_and_leaves_before_python_finalises(status, said):
    ran = subprocess.run([sys.executable, "-c", LEAVING, str(status)], capture_output=True, text=True, check=False)
    assert (ran.returncode, ran.stdout, ran.stderr) == (status, "cleaned up", said)
