"""Tests for the recursive search for image files."""

import errno
import os

import pytest

from mmwsl import InputError
from mmwsl.images import find_images, read_image
from mmwsl.images.discovery import find_unsupported_images


def test_find_images_follows_symlinks_and_skips_cycles(tmp_path):
    for name in ("images/dogs/a.jpg", "external/b.jpg"):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).touch()
    link_targets = {"images/cats": "external", "external/cycle": "images", "images/parent": ""}
    for link, target in link_targets.items():
        (tmp_path / link).symlink_to(tmp_path / target)
    paths = find_images(tmp_path / "images")
    assert paths == [tmp_path / "images/cats/b.jpg", tmp_path / "images/dogs/a.jpg"]


def test_find_images_unsupported_format_warns_with_file_name(tmp_path):
    (tmp_path / "IMG_1.HEIC").touch()
    with pytest.warns(UserWarning, match=r"skipped 1 images in unsupported .*IMG_1\.HEIC"):
        assert find_images(tmp_path) == []


@pytest.mark.parametrize("name", ["@eaDir", "#recycle", "__MACOSX", "$RECYCLE.BIN", "@Recycle"])
def test_find_images_system_directory_is_skipped(tmp_path, name):
    (tmp_path / "dogs" / name).mkdir(parents=True)
    (tmp_path / "dogs" / name / "thumbnail.jpg").touch()
    (tmp_path / "dogs/a.jpg").touch()
    assert find_images(tmp_path) == [tmp_path / "dogs/a.jpg"]


@pytest.mark.parametrize("name", ["a.jpg", "cats"])
@pytest.mark.parametrize("is_self_link", [False, True])
def test_find_images_broken_link_is_returned_as_unreadable(tmp_path, name, is_self_link):
    (tmp_path / name).symlink_to(name if is_self_link else "missing")
    (tmp_path / "notes.txt").symlink_to("missing")
    (path,) = find_images(tmp_path)
    with pytest.raises(InputError, match=f"{name} is a broken symbolic link"):
        read_image(path)


def test_find_images_unreadable_directory_is_returned_as_unreadable(tmp_path, monkeypatch):
    (tmp_path / "cats").mkdir()
    scan_directory = os.scandir

    def deny_access(path):  # File modes have no effect on the root user.
        if str(path).endswith("cats"):
            raise PermissionError(errno.EACCES, "Permission denied", path)
        return scan_directory(path)

    monkeypatch.setattr(os, "scandir", deny_access)
    (path,) = find_images(tmp_path)
    with pytest.raises(InputError, match="cats cannot be read"):
        read_image(path)
    with pytest.raises(InputError, match="cats cannot be read: Permission denied"):
        find_images(tmp_path / "cats")


def test_find_images_every_format_is_returned_or_reported(tmp_path):
    supported = [tmp_path / f"a.{suffix}" for suffix in ("gif", "jfif", "jp2", "jpe", "ppm", "tga")]
    unsupported = [tmp_path / f"a.{suffix}" for suffix in ("CR2", "dng", "eps")]
    for path in (*supported, *unsupported, tmp_path / "a.txt"):
        path.touch()
    with pytest.warns(UserWarning, match=r"skipped 3 images.*a\.CR2.*a\.dng.*a\.eps"):
        assert find_images(tmp_path) == supported
    assert find_unsupported_images(tmp_path) == unsupported
