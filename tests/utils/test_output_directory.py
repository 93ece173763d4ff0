"""Tests of the ownership of output files."""

import json
import shutil
from pathlib import Path

import pytest

from mmwsl.utils.errors import InputError
from mmwsl.utils.fileio import hash_file, write_new_file
from mmwsl.utils.output_directory import open_output_directory, open_output_file


def write_files(root, files, command="predict", **options):
    with open_output_directory(root, command, **options) as directory:
        for name, text in files.items():
            directory.write_text(name, text)


def read_files(root):
    paths = [path for path in root.rglob("*") if path.is_file() and path.name != ".mmwsl-files"]
    return {path.relative_to(root).as_posix(): path.read_text() for path in paths}


@pytest.mark.parametrize("old_files", [{}, {"a": "old", "b/c": "old", "stale/d": "old"}])
def test_publish_files_killed_at_any_step_rerun_completes(old_files, tmp_path, monkeypatch):
    """A copy taken before a file operation is what SIGKILL at that point leaves."""
    root, snapshots = tmp_path / "out", []
    if old_files:
        write_files(root, old_files)

    def add_snapshot_before(function):
        def call_function(*args, **kwargs):
            snapshots.append(shutil.copytree(root, tmp_path / str(len(snapshots))))
            return function(*args, **kwargs)

        return call_function

    with monkeypatch.context() as patch:
        for name in ("replace", "unlink"):
            patch.setattr(Path, name, add_snapshot_before(getattr(Path, name)))
        write_files(root, dict.fromkeys(["a", "b/c", "e"], "killed"))
    assert len(snapshots) > 5
    expected = dict.fromkeys(["a", "b/c", "e"], "rerun")
    for snapshot in snapshots:
        write_files(snapshot, expected)
        assert read_files(snapshot) == expected


def test_first_manifest_format_different_results_need_overwrite(tmp_path):
    (tmp_path / "tags.csv").write_text("old")
    manifest = json.dumps({"tags.csv": hash_file(tmp_path / "tags.csv")})
    (tmp_path / ".mmwsl-files").write_text(manifest)
    write_files(tmp_path, {"tags.csv": "old"})
    (tmp_path / ".mmwsl-files").write_text(manifest)
    with pytest.raises(InputError, match=r"earlier version.*`overwrite`"):
        write_files(tmp_path, {"tags.csv": "new"})
    write_files(tmp_path, {"tags.csv": "new"}, overwrite=True)
    assert read_files(tmp_path) == {"tags.csv": "new"}


def test_manifest_entry_outside_directory_is_not_deleted(tmp_path):
    outside_path, root = tmp_path / "outside", tmp_path / "out"
    outside_path.write_text("user file")
    root.mkdir()
    (root / "link").symlink_to(tmp_path)
    names = ["../outside", "link/outside", str(outside_path)]
    (root / ".mmwsl-files").write_text(json.dumps(dict.fromkeys(names, hash_file(outside_path))))
    write_files(root, {"a": "new"}, overwrite=True)
    assert outside_path.exists()


def test_publish_files_result_edited_during_call_raises(tmp_path):
    write_files(tmp_path, {"a": "old"})
    with (
        pytest.raises(InputError, match="were modified"),
        open_output_directory(tmp_path, "predict"),
    ):
        (tmp_path / "a").write_text("edited")
    assert read_files(tmp_path) == {"a": "edited"}


def test_merge_keeps_previous_files_and_rejects_other_command(tmp_path):
    for name in "aba":
        write_files(tmp_path, {name: name}, "show", merge=True)
    assert read_files(tmp_path) == {"a": "a", "b": "b"}
    with pytest.raises(InputError, match=r"another command \(show\): choose another `out`$"):
        write_files(tmp_path, {"a": "new"}, merge=True)


def test_open_output_file_replaces_only_its_unmodified_file(tmp_path):
    def write_file(name, text):
        with open_output_file(tmp_path / name, "test") as path:
            path.write_text(text)

    (tmp_path / "user.pkl").write_text("user file")
    for text in ("first", "second"):
        write_file("boxes.pkl", text)
    assert (tmp_path / "boxes.pkl").read_text() == "second"
    (tmp_path / "boxes.pkl").write_text("user file")
    for name, message in (("user.pkl", "not written by mmwsl"), ("boxes.pkl", "were modified")):
        with pytest.raises(InputError, match=message):
            write_file(name, "third")
        assert (tmp_path / name).read_text() == "user file"
    assert not (tmp_path / ".mmwsl-files").exists()


def test_write_new_file_other_content_raises(tmp_path):
    for _ in range(2):
        write_new_file(tmp_path / "a", b"first")
    with pytest.raises(InputError, match="already exists"):
        write_new_file(tmp_path / "a", b"second")
    assert (tmp_path / "a").read_bytes() == b"first"
