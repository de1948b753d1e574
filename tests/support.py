"""Data, models and processes for the tests."""

import io
import json
import logging
import random
import re
import socket
import sys
import time
from contextlib import redirect_stderr, redirect_stdout
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image

from posdiff.cli import main
from posdiff.config.loading import load_run_config
from posdiff.config.model_file import StoredModel, write_model
from posdiff.core.grid import Grid, Size
from posdiff.core.sets import Example
from posdiff.io.bundled import photograph
from posdiff.nn.batch import collate
from posdiff.puzzle.pieces import Damage, cut, make_puzzle
from posdiff.training.loader import Loader
from posdiff.training.streams import fresh_streams

ROOT = Path(__file__).parents[1]
V1, SECOND_RELEASE = ROOT / "tests/fixtures/v1", ROOT / "tests/fixtures/second-release"
BIN = Path(sys.executable).parent
OPENERS = ["first", "second", "then", "later", "finally"]
NOUNS = ["cat", "dog", "bird", "fish", "goat", "hen", "lion", "frog"]
VERBS = ["ran", "sat", "ate", "slept", "sang", "hid"]
TINY_SLOTS = [
    "puzzle/best_cpu", "task={grids: [3x3, 3x4], piece: 8}", "encoder.border={fine_width: 32, blocks: 1, code: 3}",
    "method={width: 32, layers: 2, steps: 2}", "data={budget: 24, shuffle: 4}", "train.precision=fp32",
]  # fmt: skip
TINY_PUZZLE = [
    "puzzle/cpu", "task.grids=[3x3,3x4]", "task.piece=8", "encoder.fine_width=8", "encoder.coarse_width=8",
    "encoder.blocks=0", "denoiser.width=32", "method.inference_ratio=150", "method.patience=5", "data.budget=24",
    "data.workers=0", "data.shuffle=4", "train.precision=fp32",
]  # fmt: skip


class Ran(NamedTuple):
    status: int
    out: str
    err: str


def cli(*arguments):
    """The command line, in this process."""
    out, err, status = io.StringIO(), io.StringIO(), 0
    with redirect_stdout(out), redirect_stderr(err):
        try:
            main([str(argument) for argument in arguments])
        except SystemExit as leaving:
            status = leaving.code
        finally:
            log = logging.getLogger("posdiff")
            log.handlers, log.propagate = [], True
    return Ran(status, out.getvalue(), err.getvalue())


def succeed(*arguments):
    ran = cli(*arguments)
    assert ran.status == 0, ran.err
    return ran


def loader_of(config, source):
    """That of a lone rank, at the start."""
    return Loader(config, source, fresh_streams(config, 1), 0, 1)


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def wait_for(condition, seconds=180, pause=0.05):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(pause)
    return result


def picture(grid, piece=32, name="chelsea.png"):
    """A photograph that the shipped weights were not trained on."""
    grid, piece = Grid.parse(grid), Size.parse(piece)
    return np.asarray(Image.open(photograph(name)).convert("RGB").resize(piece.tiled(grid)[::-1]))


def puzzle(grid, piece=32, seed=0, name="chelsea.png", **damage):
    grid, rng = Grid.parse(grid), np.random.default_rng(seed)
    return make_puzzle(cut(picture(grid, piece, name), grid), grid, Damage(**damage), rng).shuffled(rng)


def story(rng, size=5):
    return [f"{opener} the {rng.choice(NOUNS)} {rng.choice(VERBS)} ." for opener in OPENERS[:size]]


def page(index):
    return Image.new("RGB", (24, 16), (50 * index, 90, 250 - 50 * index))


def fit(model, draw, steps, lr):
    """Plain PyTorch training on what `draw()` returns."""
    optimiser = torch.optim.Adam(model.train().parameters(), lr)
    for step in range(steps):
        optimiser.param_groups[0]["lr"] = lr * min((step + 1) / 10, 1, 2 * (1 - step / steps))
        batch, truth = collate(draw())
        optimiser.zero_grad()
        (model(batch, truth) / batch.packing.total).backward()
        optimiser.step()
    return model.eval()


class Corpus:
    def __init__(self, folder):
        self.folder = folder
        self.models = {}

    def _pack(self, name, *arguments):
        succeed("pack", *arguments, "--out", self.folder / name)
        return self.folder / name

    @cached_property
    def puzzles(self):
        (folder := self.folder / "pictures").mkdir()
        whole = Image.open(photograph("astronaut.png"))
        for index in range(11):
            whole.crop((30 * index, 20 * index, 30 * index + 96, 20 * index + 80)).save(folder / f"{index}.png")
        return self._pack("puzzles", "puzzle", folder, "--shard-samples", 4)

    @cached_property
    def sentences(self):
        rng, file = random.Random(0), self.folder / "texts.txt"
        file.write_text("".join(" <eos> ".join(story(rng, 3 + index % 3)) + "\n" for index in range(30)))
        return self._pack("sentences", "sentences", file, "--shard-samples", 16)

    @cached_property
    def story_files(self):
        rng, annotations = random.Random(0), []
        (images := self.folder / "pages").mkdir()
        for index in range(5):
            page(index).save(images / f"{index}.png")
        for number in range(8):
            for index, text in enumerate(story(rng)):
                entry = {"story_id": number, "album_id": number // 2, "photo_flickr_id": index, "text": text}
                annotations.append([entry | {"worker_arranged_photo_order": index}])
        rng.shuffle(annotations)
        (file := self.folder / "sis.json").write_text(json.dumps({"annotations": annotations}))
        return file, images

    @cached_property
    def stories(self):
        return self._pack("stories", "story", self.story_files[0], "--images", self.story_files[1])

    def language_model(self, family="bert", layers=2):
        import transformers

        folder = self.folder / (family if layers == 2 else f"{family}-{layers}")
        if not folder.exists():
            words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "the", ".", *OPENERS, *NOUNS, *VERBS]
            sizes = {"hidden_size": 32, "num_hidden_layers": layers, "num_attention_heads": 2, "pad_token_id": 0}
            if family == "bart":
                sizes |= {
                    "encoder_layers": layers,  # transformers 5.0 does not take it from num_hidden_layers
                    "decoder_layers": 1,
                    "decoder_attention_heads": 2,
                    "encoder_ffn_dim": 48,
                    "decoder_ffn_dim": 48,
                }
            else:
                sizes["hidden_dim" if family == "distilbert" else "intermediate_size"] = 48
            config = transformers.AutoConfig.for_model(family, vocab_size=len(words), **sizes)
            config.initializer_range = config.init_std = 0.2
            config.dropout = config.hidden_dropout_prob = config.attention_probs_dropout_prob = 0.0
            torch.manual_seed(0)
            transformers.AutoModel.from_config(config).save_pretrained(folder)
            transformers.BertTokenizer(vocab={word: index for index, word in enumerate(words)}).save_pretrained(folder)
        return folder

    def causal_model(self, family="llama"):
        """Random weights, and the tokeniser of `language_model`."""
        import transformers

        if not (folder := self.folder / f"causal-{family}").exists():
            tokenizer = transformers.AutoTokenizer.from_pretrained(self.language_model())
            sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4, "intermediate_size": 48}
            sizes |= {"num_key_value_heads": 2, "bos_token_id": 2, "eos_token_id": 3, "initializer_range": 0.3}
            local = {"window_size": 12, "attention_types": [[["global", "local"], 1]]}
            sizes |= {"mistral": {"sliding_window": 12}, "gpt_neo": local}.get(family, {})
            config = transformers.AutoConfig.for_model(family, vocab_size=len(tokenizer), **sizes)
            torch.manual_seed(0)
            transformers.AutoModelForCausalLM.from_config(config).save_pretrained(folder)
            tokenizer.save_pretrained(folder)
        return folder

    def _timm_model(self, name):
        """A tiny timm network with random weights, saved as a pretrained one is."""
        import timm

        timm.models._hub.save_for_hf(timm.create_model(name), self.folder / name, safe_serialization=True)
        return f"local-dir:{self.folder / name}"

    @cached_property
    def image_model(self):
        return self._timm_model("test_efficientnet")

    @cached_property
    def vision_transformer(self):
        return self._timm_model("test_vit")

    def text_run(self, config="sentences/cpu"):
        tuned = []
        if config == "sentences/cpu":
            companion = [f"encoder.companion.model={self.language_model('bart')}", "encoder.companion.tuned_layers=1"]
            tuned = ["encoder.tuned_layers=1", *companion, "denoiser.width=32", "method.samples=6"]
        data = [f"data.train={self.sentences}", f"data.val={self.sentences}", "data.budget=150"]
        return [config, f"encoder.model={self.language_model()}", *tuned, *data]

    def story_run(self):
        image = "encoder.image={model: test_efficientnet, pretrained: false, frozen: false, size: 16, strides: [4]}"
        data = [f"data.train={self.stories}", f"data.val={self.stories}", "data.budget=150"]
        return ["story/cpu", image, f"encoder.text.model={self.language_model()}", "method.samples=4", *data]

    def puzzle_run(self):
        return [*TINY_PUZZLE, f"data.train={self.puzzles}", f"data.val={self.puzzles}"]

    def slot_run(self):
        return [*TINY_SLOTS, f"data.train={self.puzzles}", f"data.val={self.puzzles}"]

    def model(self, name):
        """A model file that has learned the openers: "story", or the name of a text config."""
        if name not in self.models:
            config = load_run_config(self.story_run() if name == "story" else self.text_run(name))
            torch.manual_seed(0)
            model, rng = config.build(), random.Random(1)
            model.encoder.load_pretrained()
            texts = [story(rng, 3 + index % 3 if index < 8 else 5) for index in range(24)]
            sets = [[(page(i), s) for i, s in enumerate(text)] for text in texts] if name == "story" else texts
            examples = [Example.in_order(one) for one in sets]
            for part in model.frozen():
                for example in examples:
                    example.given.cached[part.key] = part.compute(example.given.elements)
            fit(model, lambda: rng.sample(examples, 6), steps=100, lr=5e-3)
            self.models[name] = self.folder / f"{name.replace('/', '-')}.safetensors"
            write_model(self.models[name], StoredModel(config, model.state_dict()))
        return self.models[name]


def shell_blocks(page):
    return re.findall(r"```sh\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)
