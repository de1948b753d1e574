import base64
import json

import pyarrow.parquet
import pytest

from posdiff.io.images import encode_image, record_image
from posdiff.io.shards import name_of
from posdiff.io.sources import open_source
from support import cli, page, succeed

PAGES = [encode_image(page(index), "png") for index in range(3)]


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def parquet(**columns):
    pyarrow.parquet.write_table(pyarrow.table(columns), "data.parquet")
    return "data.parquet"


def packed(*arguments):
    succeed("pack", "puzzle", *arguments, "--out", "out")
    records = list(open_source("out", "puzzle"))
    assert [record_image(record).tobytes() for record in records] == [page(index).tobytes() for index in range(3)]
    return list(map(name_of, records))


def test_a_hugging_face_image_column_is_found():
    images = [{"bytes": data, "path": name} for data, name in zip(PAGES, ["a.png", "a.png", None], strict=True)]
    assert packed(parquet(label=[0, 1, 2], image=images)) == ["a.png", "a.png (2)", "data.parquet:3"]


def test_a_first_picture_that_is_null_is_one_bad_row():
    file = parquet(label=[0, 1, 2, 3], image=[None, *({"bytes": data, "path": None} for data in PAGES)])
    assert "data.parquet, row 1" in cli("pack", "puzzle", file, "--out", "out").err
    assert packed(file, "--skip-bad") == [f"data.parquet:{row}" for row in (2, 3, 4)]


def test_a_choice_of_columns_is_asked_for():
    file = parquet(mask=PAGES[::-1], photo=PAGES)
    assert "--column, one of mask, photo" in cli("pack", "puzzle", file, "--out", "out").err
    assert "no column 'image'" in cli("pack", "puzzle", file, "--column", "image", "--out", "out").err
    assert len(packed(file, "--column", "photo")) == 3


def test_json_lines_name_files_or_hold_them(tmp_path):
    (folder := tmp_path / "set").mkdir()
    (folder / "0.png").write_bytes(PAGES[0])
    (folder / "1.png").write_bytes(PAGES[1])
    cells = ["0.png", {"path": "1.png"}, {"bytes": base64.b64encode(PAGES[2]).decode()}, "gone.png"]
    (folder / "metadata.jsonl").write_text("".join(json.dumps({"file_name": cell}) + "\n" for cell in cells))
    assert "gone.png" in cli("pack", "puzzle", folder / "metadata.jsonl", "--out", "out").err
    assert packed(folder / "metadata.jsonl", "--skip-bad") == ["0.png", "1.png", "metadata.jsonl:3"]


def test_a_file_that_is_no_parquet_is_named(tmp_path):
    (tmp_path / "data.parquet").write_text("version https://git-lfs.github.com/spec/v1")
    assert "cannot read data.parquet as Parquet" in cli("pack", "puzzle", "data.parquet", "--out", "out").err
