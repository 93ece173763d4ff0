"""Exporting pseudo-labels, through `mmwsl export`."""

import shutil

import pytest

import mmwsl
from mmwsl.cli import main
from mmwsl.images import find_images
from mmwsl.readers import read_coco, read_tagged, read_voc

pytestmark = pytest.mark.usefixtures("short_schedule")


def test_export_labels_match_image_tags(trained_model, image_directory, tmp_path):
    main(["export", str(trained_model.directory), "--format=coco", f"--out={tmp_path}/labels"])
    (file,) = (tmp_path / "labels").rglob("*.json")
    exported = {r.path.stem: {i.name for i in r.instances} for r in read_coco(file)}
    rows = [
        row.split(".png,")
        for row in (image_directory / "tags.csv").read_text("utf-8").split("\n")[1:]
    ]
    assert exported == {stem: set(filter(None, tags.split("|"))) for stem, tags in rows}


def test_export_changed_image_with_run_inside_dataset_raises(
    trained_model, image_directory, recipe, tmp_path
):
    data = shutil.copytree(image_directory, tmp_path / "images")
    mmwsl.fit(data, shutil.copytree(trained_model.directory, data / "run"), recipe=recipe)
    assert list(data.glob("run/small/*.jpg"))
    assert len(find_images(data)) == 14
    shutil.copy(data / "1.png", data / "2.png")
    with pytest.raises(SystemExit, match=r"have changed .*2\.png"):
        main(["export", str(data / "run"), "--format=coco", f"--out={tmp_path}/labels"])


def test_export_voc_server_unreadable_image_writes_nothing(trained_model, voc, tmp_path):
    data = shutil.copytree(voc, tmp_path / "voc")
    read_voc(data, "test")[-1].path.write_text("not an image")
    options = ["--format=voc-server", f"--data={data}", f"--out={tmp_path}/server"]
    with pytest.raises(SystemExit, match="is not an image"):
        main(["export", str(trained_model.directory), *options])
    assert not (tmp_path / "server").exists()


def test_export_inside_dataset_not_read_as_class(trained_model, image_directory, tmp_path):
    (tmp_path / "cat").mkdir()
    shutil.copy(image_directory / "1.png", tmp_path / "cat")
    main(
        [
            "export",
            str(trained_model.directory),
            "--format",
            "voc",
            "--out",
            str(tmp_path / "labels"),
        ]
    )
    assert [record.id for record in read_tagged(tmp_path)] == ["cat/1.png"]


def test_export_voc_server_partly_annotated_split_predicts(trained_model, voc, tmp_path):
    data = shutil.copytree(voc, tmp_path / "voc", ignore=shutil.ignore_patterns("test_0001.xml"))
    options = ["--format=voc-server", f"--data={data}", f"--out={tmp_path}/server"]
    main(["export", str(trained_model.directory), *options])
    lines = "".join(path.read_text() for path in tmp_path.glob("server/results/*/Main/*.txt"))
    assert len({line.split()[0] for line in lines.splitlines()}) == 4


def test_export_repeated_contains_no_absolute_path(trained_model, tmp_path):
    for _ in range(2):
        main(["export", str(trained_model.directory), "--format=voc", f"--out={tmp_path}"])
    for path in filter(lambda path: path.is_file(), tmp_path.rglob("*")):
        assert tmp_path.parent.name.encode() not in path.read_bytes(), path
    assert "1,1.png" in (tmp_path / "sources.csv").read_text().splitlines()
