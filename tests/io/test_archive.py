"""Shards as other tools write them."""

import gzip
import io
import json
import random
import tarfile

import pytest
from PIL import Image

from posdiff.io.images import encode_image, record_image
from posdiff.io.sources import open_source
from support import cli, succeed

COLOUR, DEPTH = (encode_image(Image.new("RGB", (32, 32), name), "png") for name in ("red", "grey"))


def tar(names):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w") as archive:
        for name in names:
            data, member = DEPTH if "depth" in name else COLOUR, tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return buffer.getvalue()


def samples(path, data):
    path.write_bytes(data)
    return [(one["__key__"], {field for field in one if field[0] != "_"}) for one in open_source(str(path), "puzzle")]


@pytest.mark.parametrize("form", ["shot at 10.05.{:02}.png", "./v1.2/img.{}.png", "st. jean {}.png", "a.copy{}.png"])
def test_dots_in_names_merge_no_samples(tmp_path, form):
    names = [form.format(index) for index in range(20)]
    assert samples(tmp_path / "a.tar", tar(names)) == [(name[:-4], {"png"}) for name in names]


def test_an_unsorted_tar_splits_no_samples(tmp_path):
    names = [f"{index}.{field}" for index in range(20) for field in ("jpg", "json", "depth.png")]
    random.Random(0).shuffle(names)
    found = samples(tmp_path / "a.tar", tar([*names, "._0.jpg", "README"]))
    assert sorted(found) == sorted((str(index), {"jpg", "json", "depth.png"}) for index in range(20))


def test_gzip_members_and_joined_tars_are_read_whole(tmp_path):
    data, expected = tar(["0.png", "1.png"]), [("0", {"png"}), ("1", {"png"})]
    assert samples(tmp_path / "a.tar.gz", gzip.compress(data[:700]) + gzip.compress(data[700:])) == expected
    assert samples(tmp_path / "b.tgz", gzip.compress(data) * 2) == samples(tmp_path / "c.tar", data * 2) == expected * 2


def test_a_choice_of_images_is_asked_for(tmp_path):
    (tmp_path / "a.tar").write_bytes(tar(["0.depth.png", "0.jpg", "1.depth.png", "1.jpg"]))
    command = ["evaluate", "gallagher", tmp_path, "task.grids=2"]
    assert "data.image_key=jpg" in cli(*command).err
    assert "its images are depth.png, jpg" in cli(*command, "data.image_key=webp").err
    assert json.loads(succeed(*command, "data.image_key=jpg", "--json").out)["2x2"]["sets"] == 2
    for key, colour in (("webp;jpg", (255, 0, 0)), ("depth.png", (128, 128, 128))):
        assert {record_image(one).getpixel((0, 0)) for one in open_source(str(tmp_path), None, image_key=key)} == {
            colour
        }
