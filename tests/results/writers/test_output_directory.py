"""Tests of the locking and replacement of an output directory, through `write_results`."""

import csv
from dataclasses import replace
from itertools import count
from pathlib import Path

import pytest

from mmwsl.results.writers.predictions import write_results
from mmwsl.utils.errors import InputError

CLASSES = ("cat", "dog")


@pytest.mark.parametrize("completed_moves", range(4))
def test_publish_files_interrupted_leaves_complete_results(
    make_item, output_directory, list_files, monkeypatch, completed_moves
):
    write_results([make_item("a"), make_item("b")], output_directory, CLASSES)
    original_replace, call_counter = Path.replace, count()

    def replace_or_interrupt(*paths):
        if next(call_counter) == completed_moves:
            raise KeyboardInterrupt
        return original_replace(*paths)

    monkeypatch.setattr(Path, "replace", replace_or_interrupt)
    with pytest.raises(KeyboardInterrupt):
        write_results([make_item("c")], output_directory, CLASSES, overwrite=True)
    assert list_files(output_directory) == {
        "classes.txt",
        "tags.csv",
        "detections.json",
        "pictures/c.jpg",
    }
    with (output_directory / "tags.csv").open(encoding="utf-8-sig", newline="") as file:
        assert [row[0] for row in csv.reader(file)] == ["image", "c.jpg"]


def test_output_directory_concurrent_writer_raises(make_item, output_directory, list_files):
    def yield_then_write_again():
        yield make_item("a")
        with pytest.raises(InputError, match="another command is writing"):
            write_results([make_item("b")], output_directory, CLASSES)

    write_results(yield_then_write_again(), output_directory, CLASSES)
    assert list_files(output_directory / "pictures") == {"a.jpg"}


def test_output_directory_second_call_replaces_only_previous_results(
    make_item, mask, output_directory, list_files
):
    write_results([make_item("x/a", mask=mask)], output_directory, CLASSES)
    (output_directory / "pictures/b.jpg").write_text("user file")
    write_results([make_item("c", boxes=None)], output_directory, CLASSES, overwrite=True)
    expected = {"classes.txt", "tags.csv", "pictures/b.jpg", "pictures/c.jpg"}
    assert list_files(output_directory) == expected
    assert not (output_directory / "masks").exists()

    with pytest.raises(
        InputError, match="already exists and was not written by mmwsl: choose another `out`"
    ):
        write_results([make_item("a"), make_item("b")], output_directory, CLASSES)
    record, prediction = make_item("a")
    previous_result = replace(record, id="previous", path=output_directory / "pictures/c.jpg")
    with pytest.raises(InputError, match="is a previous result that would be replaced"):
        write_results(
            [(record, prediction), (previous_result, prediction)], output_directory, CLASSES
        )
    (output_directory / "tags.csv").write_text("corrected")
    with pytest.raises(InputError, match=r"were modified \(tags.csv\)"):
        write_results([make_item("a")], output_directory, CLASSES)
    assert list_files(output_directory) == expected
    assert (output_directory / "pictures/b.jpg").read_text() == "user file"


def test_output_directory_user_directory_or_file_raises(make_item, list_files):
    record, prediction = make_item()
    cases = [(record.path.parent, "contains other files"), (record.path, "is a file")]
    for output_directory, message in cases:
        with pytest.raises(InputError, match=message):
            write_results([(record, prediction)], output_directory, CLASSES)
    assert list_files(record.path.parent) == {"a.jpg"}
