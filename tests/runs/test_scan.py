"""The pass that validates, hashes and downscales the input images."""

import json

import pytest
import xxhash
from PIL import Image

from mmwsl.runs.directory import RunDirectory
from mmwsl.runs.scan import scan_images
from mmwsl.structures.record import Instance, Record


@pytest.fixture
def records(tmp_path):
    """A large image, a damaged file and a small image."""
    Image.new("RGB", (2560, 20), "red").save(tmp_path / "large.png")
    (tmp_path / "damaged.png").write_text("not an image")
    Image.new("RGB", (8, 6)).save(tmp_path / "small.png")
    instances = Instance("dog", (0, 0, 2, 2)), Instance("cat", None, True), Instance("dog")
    return [Record(n, tmp_path / f"{n}.png", instances) for n in ("large", "damaged", "small")]


def scan_and_write(records, run):
    with run.lock():
        scan = scan_images(records, run)
        if not run.manifest_path.exists():
            run.init_run(
                dict(format=1, classes=[], scope="mmdet", model={}, pipeline=[], fitted_on={})
            )
        run.write_snapshots(scan.images, [], ["cat", "dog"])
        run.weights_path.touch()
    return scan


def test_scan_ordered_fingerprint_covers_ids_tags_and_bytes_of_readable_images(records, tmp_path):
    scan = scan_and_write(records, RunDirectory(tmp_path / "run"))
    content = b"".join(
        json.dumps([record.id, [["cat", True], ["dog", False]]]).encode() + record.path.read_bytes()
        for record in (records[0], records[2])
    )
    assert scan.ordered_fingerprint == xxhash.xxh3_128_hexdigest(content)
    (error,) = scan.errors
    assert "damaged.png" in error


def test_scan_images_equal_stored_snapshot(records, tmp_path):
    run = RunDirectory(tmp_path / "run")
    large, small = scan_and_write(records, run).images
    assert run.read_images() == [large, small]
    assert (large.size, Image.open(large.working_path).size) == ((2560, 20), (1280, 10))
    assert small.working_path == records[2].path
    assert not run.staging_directory.exists()


def test_scan_repeated_detects_changed_image_and_restores_deleted_copy(records, tmp_path):
    run = RunDirectory(tmp_path / "run")
    scan_and_write(records, run).images[0].working_path.unlink()
    Image.new("RGB", (5, 4)).save(records[2].path)
    large, small = scan_and_write(records, run).images
    assert large.working_path.is_file()
    assert small.size == (5, 4)
