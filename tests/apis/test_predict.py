"""Batch prediction, through `mmwsl predict`."""

import json
import shutil

import pytest

from mmwsl.cli import main


def test_predict_unreadable_image_writes_other_results(trained_model, image_directory, tmp_path):
    for name in ("a/x.png", "b/x.png"):
        (tmp_path / "new" / name).parent.mkdir(parents=True)
        shutil.copy(image_directory / "1.png", tmp_path / "new" / name)
    (tmp_path / "new/a/bad.jpg").write_text("not an image")
    command = [
        "predict",
        str(trained_model.directory),
        str(tmp_path / "new"),
        f"--out={tmp_path}/new/out",
    ]
    for _ in range(2):  # The second run must not read the first run's output as input images.
        with pytest.raises(SystemExit, match=r"(?s)skipped.*bad\.jpg"):
            main(command)
        assert len(json.loads((tmp_path / "new/out/detections.json").read_text())["images"]) == 2
    assert len(list(tmp_path.glob("new/out/masks/*/x.png"))) == 2


def test_predict_no_readable_image_keeps_previous_results(trained_model, image_directory, tmp_path):
    (tmp_path / "broken.jpg").write_text("not an image")
    command = ["predict", str(trained_model.directory), "--out", str(tmp_path / "out")]
    main([*command, str(image_directory / "1.png")])
    with pytest.raises(SystemExit, match=r"no image can be read:\n.*broken\.jpg"):
        main([*command, str(tmp_path / "broken.jpg"), "--overwrite"])
    assert (tmp_path / "out/masks/1.png").exists()


def test_predict_other_images_run_or_command_needs_overwrite(
    trained_model, image_directory, tmp_path
):
    run, out = str(trained_model.directory), f"--out={tmp_path}/out"
    for day, name in (("day1", "1.png"), ("day2", "2.png")):
        (tmp_path / day).mkdir()
        shutil.copy(image_directory / name, tmp_path / day / "x.png")
    main(["predict", run, f"{tmp_path}/day1", out])
    shutil.copy(image_directory / "3.png", tmp_path / "day1")
    main(["predict", run, f"{tmp_path}/day1", out])
    expected = (tmp_path / "out/tags.csv").read_bytes()
    other_run = str(shutil.copytree(run, tmp_path / "run"))
    for command, message in [
        (["predict", run, f"{tmp_path}/day1/x.png"], r"other images \(3\)"),
        (["predict", run, f"{tmp_path}/day2"], r"other images \(3, x\)"),
        (["predict", other_run, f"{tmp_path}/day1"], "another command"),
        (["export", run, "--format=coco"], "another command"),
    ]:
        with pytest.raises(SystemExit, match=f"{message}.*--overwrite"):
            main([*command, out])
        assert (tmp_path / "out/tags.csv").read_bytes() == expected
    main(["predict", run, f"{tmp_path}/day2", out, "--overwrite"])
    assert [path.name for path in tmp_path.glob("out/masks/*")] == ["x.png"]
