"""Downloading and unpacking VOC, against a local server."""

import hashlib
import io
import tarfile
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from threading import Thread

import pytest

from mmwsl import InputError
from mmwsl.datasets import voc_download

SPLIT_DIRECTORY = "VOCdevkit/VOC2012/ImageSets/Segmentation"
CONTENTS = {
    "2012": {f"{SPLIT_DIRECTORY}/train.txt": "a\nb\n", f"{SPLIT_DIRECTORY}/val.txt": "c\n"},
    "sbd": {
        "benchmark_RELEASE/dataset/train.txt": "b\nc\n",
        "benchmark_RELEASE/dataset/val.txt": "d",
    },
}


@pytest.fixture
def archive_directory(tmp_path, monkeypatch):
    """A directory of small mock archives, which a local HTTP server serves."""
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path))
    Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    for part, files in CONTENTS.items():
        with tarfile.open(path := tmp_path / f"{part}.tar", "w") as archive:
            for name, text in files.items():
                member = tarfile.TarInfo(name)
                member.size = len(text)
                archive.addfile(member, io.BytesIO(text.encode()))
        url = f"http://127.0.0.1:{server.server_port}/{path.name}"
        md5 = hashlib.md5(path.read_bytes()).hexdigest()
        monkeypatch.setitem(
            voc_download.ARCHIVES, part, [voc_download.Archive(url, path.name, md5)]
        )
    yield tmp_path
    server.shutdown()


def test_unpack_archives_with_sbd_writes_augmented_split(archive_directory):
    output_directory = archive_directory / "data"
    voc_download.unpack_archives(
        voc_download.download_archives(["sbd", "2012"], output_directory), output_directory
    )
    assert (output_directory / SPLIT_DIRECTORY / "trainaug.txt").read_text() == "a\nb\nd\n"


def test_truncated_archive_raises_before_unpacking(archive_directory):
    (archive_directory / "sbd.tar").write_bytes((archive_directory / "sbd.tar").read_bytes()[:600])
    with pytest.raises(InputError, match=r"checksum of .*sbd\.tar"):
        voc_download.unpack_archives(
            [archive_directory / "2012.tar", archive_directory / "sbd.tar"],
            archive_directory / "data",
        )
    assert not (archive_directory / "data").exists()
    with pytest.raises(InputError, match="cannot download"):
        voc_download.download_archives(["sbd"], archive_directory / "data")
