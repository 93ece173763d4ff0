"""Tests of the proposal store."""

import multiprocessing
import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from mmwsl import InputError
from mmwsl.images import read_image
from mmwsl.proposals import Proposals
from mmwsl.proposals.store import ProposalStore, compute_image_key

# Bitmaps of equal shape have equal file sizes, so only their content distinguishes them.
NAMES = ["007.png", "7.png", "img_a.jpg", "img_a.png", "a.b.png", "x/1.bmp", "y/1.bmp", "1.bmp"]


def save_image(path, red, shape=(6, 8)):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", shape[::-1], (red, 0, 0)).save(path)
    return path


def build_entry(path, box_width):
    """Return an entry with one box, whose width identifies the entry."""
    return compute_image_key(path, read_image(path)), Proposals(np.float32([[0, 0, box_width, 1]]))


def get_box_width(store, path, image=None):
    return store.get(path, image).boxes[0, 2]


@pytest.fixture
def data_root(tmp_path):
    for index, name in enumerate(NAMES):
        save_image(tmp_path / "data" / name, 20 * index)
    return tmp_path / "data"


@pytest.fixture
def store(tmp_path, data_root):
    store = ProposalStore.open_for_writing(tmp_path / "out?#%" / "s.db", "m", {"scales": (1, 2)})
    store.add_entries(build_entry(data_root / name, index) for index, name in enumerate(NAMES))
    return ProposalStore(store.path)


def test_open_for_writing_records_settings_and_rejects_mismatch(store):
    assert (store.method, store.settings, len(store)) == ("m", {"scales": [1, 2]}, len(NAMES))
    ProposalStore.open_for_writing(store.path, "m", {"scales": (1, 2)})
    with pytest.raises(InputError, match=r"scales=\[1, 2\], not \[1\]"):
        ProposalStore.open_for_writing(store.path, "m", {"scales": (1,)})
    with pytest.raises(InputError, match="method=m, not other"):
        ProposalStore.open_for_writing(store.path, "other", {})
    with pytest.raises(InputError, match="revision=0, not 1"):
        ProposalStore.open_for_writing(store.path, "m", {"scales": (1, 2)}, revision=1)


def test_get_after_directory_rename_returns_same_entries(store, data_root):
    new_root = data_root.rename(data_root.with_name("moved"))
    store.require(new_root / name for name in NAMES[2:])
    for index, name in enumerate(NAMES):
        assert get_box_width(store, new_root / name) == index
        assert get_box_width(store, new_root / name, read_image(new_root / name)) == index


def test_lookup_same_name_different_content_raises(store, data_root):
    new_paths = [save_image(data_root / name, 255) for name in ("z/1.bmp", "007.jpg")]
    with pytest.raises(InputError, match=r"2 of the images.*z/1.bmp, .*007.jpg") as error:
        store.require([data_root / "7.png", *new_paths])
    assert "7.png" not in str(error.value)
    for path in new_paths:
        for image in (None, read_image(path)):
            with pytest.raises(InputError, match="no proposals"):
                store.get(path, image)


def test_get_identical_files_selects_by_directory(store, data_root):
    paths = [save_image(data_root / directory / "copy.png", 0) for directory in "xy"]
    store.add_entries(build_entry(path, index) for index, path in enumerate(paths))
    assert [get_box_width(store, path) for path in paths] == [0, 1]


def test_get_modified_image_raises(store, data_root):
    path = data_root / "7.png"
    with pytest.raises(InputError, match="different image content"):
        store.get(path, read_image(path) + 1)
    with pytest.raises(InputError, match="8x6, not 4x6"):
        store.get(path, read_image(path)[:, :4])
    save_image(path, 255)
    for image in (None, read_image(path)):
        with pytest.raises(InputError, match="different image content"):
            store.get(path, image)


def test_get_different_decoder_falls_back_to_file_digest(store, data_root):
    path = data_root / "img_a.jpg"
    store.add_entries([(compute_image_key(path, read_image(path) + 1), build_entry(path, 99)[1])])
    assert get_box_width(store, path, read_image(path)) == 99


def test_add_entries_error_rolls_back(store, data_root):
    def iter_entries():
        yield build_entry(data_root / "7.png", 99)
        raise InputError("interrupted")

    original_bytes = store.path.read_bytes()
    with pytest.raises(InputError, match="interrupted"):
        store.add_entries(iter_entries())
    assert store.path.read_bytes() == original_bytes


def test_open_after_writer_crash_rolls_back(store, data_root):
    script = (
        "import os, sqlite3, sys; db = sqlite3.connect(sys.argv[1]); "
        "db.execute('UPDATE images SET proposals = randomblob(1000000)'); os._exit(1)"
    )
    subprocess.run([sys.executable, "-c", script, store.path])
    assert Path(f"{store.path}-journal").exists()
    assert get_box_width(ProposalStore(store.path), data_root / "7.png") == 1


def test_get_in_forked_worker_returns_entries(store, data_root):
    store.get(data_root / "7.png")
    with multiprocessing.get_context("fork").Pool(1) as pool:  # `map` also pickles the store.
        results = pool.map(store.get, [data_root / name for name in NAMES])
    assert [proposals.boxes[0, 2] for proposals in results] == list(range(len(NAMES)))


def test_get_in_read_only_directory_writes_nothing(store, data_root):
    directory = store.path.parent
    os.utime(directory, (0, 0))  # Root ignores the permissions, but a write would update the mtime.
    store.path.chmod(0o444)
    directory.chmod(0o555)
    try:
        assert get_box_width(ProposalStore(store.path), data_root / "7.png") == 1
        assert directory.stat().st_mtime == 0
    finally:
        directory.chmod(0o755)


def test_open_invalid_file_names_path_and_cause(store, data_root, tmp_path):
    def write_modified_copy(name, statement):
        with closing(sqlite3.connect(shutil.copy(store.path, tmp_path / name))) as db, db:
            db.execute(statement)

    write_modified_copy("newer", "PRAGMA user_version = 2")
    write_modified_copy("other", "PRAGMA application_id = 0")
    write_modified_copy("entry", "UPDATE images SET proposals = substr(proposals, 1, 50)")
    (tmp_path / "truncated").write_bytes(store.path.read_bytes()[:-5000])
    (tmp_path / "empty").touch()
    (tmp_path / "text").write_text("boxes " * 100)
    for name, cause in [
        ("newer", "has store format version 2"),
        ("other", "is not a proposal store"),
        ("empty", "is not a proposal store"),
        ("text", "is not a proposal store"),
        ("truncated", "is truncated"),
        ("entry", "is corrupt"),
        ("data", "is a directory"),
        ("missing", "does not exist"),
    ]:
        with pytest.raises(InputError, match=f"{name} {cause}"):
            ProposalStore(tmp_path / name).get(data_root / "7.png")


def test_open_saved_version_1_returns_recorded_values():
    directory = Path(__file__).parent / "saved"
    store = ProposalStore(directory / "version1.db")
    assert (store.method, store.settings) == ("segments", {"max_proposals": 2})
    for image in (None, read_image(directory / "halves.png")):
        proposals = store.get(directory / "halves.png", image)
        assert proposals.boxes.tolist() == [[2, 0, 4, 2], [0, 0, 4, 2]]
        assert proposals.scores.tolist() == [0.75, 0.25]
        assert proposals.masks.tolist() == [[[0, 0, 1, 1]] * 2, [[1, 1, 1, 1]] * 2]
