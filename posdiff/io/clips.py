"""The frames of a video or an animated picture, one at a time, and a GIF of them."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from PIL import Image, ImageOps, ImageSequence

from posdiff.core.errors import InputError, first_line
from posdiff.io.images import eight_bit, open_image, opened
from posdiff.io.staging import staged

# Named to FFmpeg, which would otherwise follow a playlist under any ending to other files and hosts.
_CONTAINERS = {".mp4": "mp4", ".m4v": "mp4", ".mov": "mov", ".mkv": "matroska", ".webm": "matroska", ".avi": "avi"}
_CONTAINERS |= {".ts": "mpegts", ".mpg": "mpeg", ".mpeg": "mpeg"}
ANIMATION_ENDINGS = (".gif", ".webp", ".png", ".apng", ".tif", ".tiff")
CLIP_ENDINGS = (*_CONTAINERS, *ANIMATION_ENDINGS)
_FOR_EVER = 0  # a GIF's count of loops


def is_video(path: Path) -> bool:
    return path.suffix.lower() in _CONTAINERS


def is_gif(path: Path) -> bool:
    return path.suffix.lower() == ".gif" and not path.is_dir()


def read_frames(path: Path, wanted: range | None = None) -> Iterator[Image.Image]:
    for number, frame in enumerate(_video_frames(path) if is_video(path) else _animation_frames(path)):
        if wanted is None or number in wanted:
            yield frame()
        elif number > wanted[-1]:
            return


def frame_count(path: Path) -> int:
    if not is_video(path):
        with opened(path, str(path)) as image:
            return getattr(image, "n_frames", 1)
    with _video(path) as container:
        return sum(bool(packet.size) for packet in container.demux(video=0))


def write_gif(files: Sequence[Path], durations: list[int], source: Path, out: Path) -> None:
    """It loops as `source` does, if that is a GIF. Frames are scaled to fit the first, or Pillow would crop them."""
    loop: int | None = _FOR_EVER
    if is_gif(source):
        with opened(source, str(source)) as image:
            loop = image.info.get("loop")
    first = open_image(files[0])
    others = (ImageOps.pad(open_image(file), first.size) for file in files[1:])
    with staged(out) as staging:
        first.save(staging, save_all=True, append_images=others, duration=durations, loop=loop, disposal=2)


@contextmanager
def _video(path: Path) -> Iterator[Any]:
    import av

    try:
        with path.open("rb") as file, av.open(file, "r", _CONTAINERS[path.suffix.lower()]) as container:
            if not container.streams.video:
                raise InputError(f"{path} holds no video")
            yield container
    except (av.FFmpegError, OSError) as error:
        raise InputError(f"cannot read the video {path}: {first_line(error)}") from error


def _video_frames(path: Path) -> Iterator[Callable[[], Image.Image]]:
    with _video(path) as container:
        for frame in container.decode(video=0):
            yield lambda frame=frame: frame.to_image().rotate(frame.rotation, expand=True)  # type: ignore[misc]


def _animation_frames(path: Path) -> Iterator[Callable[[], Image.Image]]:
    """Each keeps how long it is shown, as `info["duration"]`."""
    with opened(path, str(path)) as image:
        for frame in ImageSequence.Iterator(image):
            whole = eight_bit(frame.copy())
            whole.info["duration"] = frame.info.get("duration", 0)
            yield whole.copy
