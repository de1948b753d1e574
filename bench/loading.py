"""One loader on 12-megapixel JPEGs, and `pack`'s memory as its input grows: python -m bench.loading"""

import random
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

import numpy as np
from PIL import Image, JpegImagePlugin

from bench.commands import cost_of
from posdiff.config.loading import load_run_config
from posdiff.config.run import RunConfig
from posdiff.io.bundled import photograph
from posdiff.io.sources import Source, open_source
from posdiff.training.loader import Loader
from posdiff.training.streams import fresh_streams

PHOTOGRAPHS = ("astronaut.png", "chelsea.png", "coffee.png", "motorcycle_left.png")
SIZE, QUALITY, SENSOR_NOISE = (4000, 3000), 90, 3  # px; and levels of 255
SECONDS = 5
TEXTS = (20_000, 200_000)


def pieces_per_second(config: RunConfig, source: Source) -> float:
    loader, pieces, began = Loader(config, source, fresh_streams(config, 1)[:1], 0, 1), 0, time.process_time()
    while (seconds := time.process_time() - began) < SECONDS:
        pieces += sum(len(example.given) for example in loader.take().examples)
    return pieces / seconds


def loader_speed(folder: Path) -> None:
    (pictures := folder / "pictures").mkdir()
    for name in PHOTOGRAPHS:
        pixels = np.asarray(Image.open(photograph(name)).convert("RGB").resize(SIZE))
        noisy = pixels + np.random.default_rng(0).normal(0, SENSOR_NOISE, (*pixels.shape[:2], 1))
        Image.fromarray(noisy.clip(0, 255).astype(np.uint8)).save(pictures / f"{name}.jpg", quality=QUALITY)
    cost_of("pack", "puzzle", pictures, "--out", folder / "shards")
    source, size = (
        open_source(str(folder / "shards"), None),
        np.mean([one.stat().st_size for one in pictures.iterdir()]),
    )
    print(f"files of {size / 1e6:.1f} MB")
    for name in ("puzzle/cpu", "puzzle/best"):
        config = load_run_config([name, "data={workers: 0, budget: 512}"])
        with patch.object(JpegImagePlugin.JpegImageFile, "draft"):
            whole = pieces_per_second(config, source)
        print(f"{name}: {pieces_per_second(config, source):,.0f} pieces a second, and {whole:,.0f} if decoded whole")


def pack_memory(folder: Path) -> None:
    rng = random.Random(0)
    for count in TEXTS:
        with (texts := folder / f"{count}.txt").open("w") as file:
            for _ in range(count):
                print(
                    *(" ".join(rng.randbytes(60).hex(" ", 3).split()) + "." for _ in range(7)), sep=" <eos> ", file=file
                )
        cost = cost_of("pack", "sentences", texts, "--out", folder / str(count))
        print(f"{count:,} texts: peak {cost.peak_mib:.0f} MiB")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        pack_memory(Path(scratch))
        loader_speed(Path(scratch))
