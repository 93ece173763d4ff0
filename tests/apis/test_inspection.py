"""Dataset inspection, directly and through `mmwsl inspect`."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image

from mmwsl.apis.inspection import find_tag_problems, find_unreadable_images
from mmwsl.cli import main
from mmwsl.readers import read_tagged
from mmwsl.structures.record import Instance, Record


@pytest.fixture
def dataset_directory(tmp_path):
    for name in ("a", "b", "c", "extra"):
        Image.new("RGB", (4, 4)).save(tmp_path / f"{name}.png")
    (tmp_path / "bad.png").write_text("not an image")
    (tmp_path / "tags.csv").write_text(
        "image,cat,dog,owl\na.png,1,1,0\nb.png,1,0,0\nc.png,0,0,0\nbad.png,1,1,0\n"
        "gone\x1b[2J.png,1,0,0\n"
    )
    return tmp_path


def run_inspect(*arguments):
    main(["inspect", *map(str, arguments)])


def test_find_unreadable_images_lists_damaged_and_missing(dataset_directory):
    errors = {
        r.id: error for r, error in find_unreadable_images(read_tagged(dataset_directory)).items()
    }
    assert list(errors) == ["bad.png", "gone\x1b[2J.png"]
    assert "damaged" in errors["bad.png"] and "does not exist" in errors["gone\x1b[2J.png"]


def test_inspect_json_reports_counts(dataset_directory, capsys):
    run_inspect(dataset_directory, "--json")
    out, err = capsys.readouterr()
    inspection = json.loads(out.splitlines()[0])
    assert (inspection["images"], inspection["classes"], inspection["negatives"]) == (
        5,
        ["cat", "dog"],
        1,
    )
    assert inspection["counts"] == {"cat": 4, "dog": 2}
    assert (inspection["pairs"], inspection["unlisted"], err) == (
        [["cat", "dog", 2]],
        ["extra.png"],
        "",
    )


def test_inspect_text_escapes_control_characters(dataset_directory, capsys):
    run_inspect(dataset_directory)
    out = capsys.readouterr().out
    assert "2  cat + dog (50% of cat, 100% of dog)" in out and "On no image: owl" in out
    assert "\x1b" not in out and "gone\\x1b[2J.png does not exist" in out


@pytest.mark.parametrize(
    ("tags", "problem"),
    [
        (["cat"], "On every image: cat."),
        (["sky|cat", "sky"], "On every image: sky."),
        (["bicycle", "bicylce"], "same name: bicycle and bicylce"),
        (["café", "cafes"], "same name: cafes and café"),
        (["cat", "dog", "cat dog"], "joined with |): 'cat dog'"),
        (["cat", ""], None),
        (["cat", "car", "category 1", "category 2"], None),
    ],
)
def test_find_tag_problems_reports_expected_problem(tags, problem):
    records = [
        Record("a", Path("a"), tuple(Instance(name) for name in text.split("|") if name))
        for text in tags * 20
    ]
    assert [problem in message for message in find_tag_problems(records)] == [True] * bool(problem)


def test_inspect_and_help_import_no_framework(dataset_directory):
    code = (
        "import sys, contextlib; from mmwsl.cli import main; main(['inspect', sys.argv[1]])\n"
        "with contextlib.suppress(SystemExit): main(['--help'])\n"
        "assert not {'torch', 'mmengine', 'mmcv'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code, dataset_directory], check=True)


def test_inspect_reports_source_and_applies_options(dataset_directory, capsys):
    table_path = dataset_directory / "tags.csv"
    table_path.write_bytes("Bild,Art,ok\na.png,Kuh Bär,1\n".encode("cp1252"))
    options = [
        "--encoding",
        "cp1252",
        "--image-column",
        "Bild",
        "--tag-column",
        "Art",
        "--ignore-columns",
        "ok",
    ]
    run_inspect(dataset_directory, *options, "--separator", " ", "--json")
    inspection = json.loads(capsys.readouterr().out)
    assert (inspection["classes"], inspection["source"]) == (["Bär", "Kuh"], str(table_path))
    run_inspect(dataset_directory, *options)
    assert f"layout: table\nTags: {table_path}\n" in capsys.readouterr().out
