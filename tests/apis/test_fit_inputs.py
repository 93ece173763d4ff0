"""`fit`: identifying its data, concurrent calls, damaged run files and high-bit-depth images."""

import json
import logging
import shutil

import numpy as np
import pytest
from mmengine.dataset import Compose
from PIL import Image

import mmwsl
from mmwsl import InputError
from mmwsl.apis.config import load_config
from mmwsl.cli import main
from mmwsl.images import read_image
from mmwsl.readers import read_tagged
from mmwsl.runs.directory import RunDirectory
from mmwsl.runs.scan import scan_images

pytestmark = pytest.mark.usefixtures("short_schedule")


class TrainingStartedError(Exception):
    """Ends a `fit` that has written its manifest, config and snapshots."""


@pytest.fixture
def prepare_run(recipe, monkeypatch):
    """A function that runs `fit` up to the start of training, and returns the run directory."""

    def stop_training(*args):
        raise TrainingStartedError

    def prepare(data, out, **options):
        with monkeypatch.context() as patch, pytest.raises(TrainingStartedError):
            patch.setattr("mmwsl.apis.fit._train_run", stop_training)
            mmwsl.fit(data, out, **dict(recipe=recipe) | options)
        return RunDirectory(out)

    return prepare


def write_reversed_table(image_directory, path):
    header, *rows = (image_directory / "tags.csv").read_text(encoding="utf-8").split("\n")
    path.write_text("\n".join([header, *reversed(rows)]), encoding="utf-8")
    return path


def write_val_directory(directory):
    directory.mkdir()
    for index in range(3):
        Image.new("RGB", (32, 32), (index, 0, 0)).save(directory / f"{index}.png")
    (directory / "tags.csv").write_text("image,tags\n0.png,007\n1.png,\n2.png,007\n")
    return directory


def convert_to_16_bit(image_directory, directory):
    """Copy the dataset as 12-bit grayscale, in which 1.png is 32 times darker."""
    shutil.copytree(image_directory, directory)
    for path in directory.glob("*.png"):
        samples = np.asarray(Image.open(path).convert("L")).astype(np.uint16) * 16
        Image.fromarray(samples // 32 if path.name == "1.png" else samples).save(path)
    return directory


def test_fit_reordered_rows_writes_same_run(trained_model, image_directory, prepare_run, tmp_path):
    table = write_reversed_table(image_directory, tmp_path / "reversed.csv")
    run = prepare_run(image_directory, tmp_path / "run", tags=table)
    for name in ("run.json", "train.json", "held_out.json"):
        assert (run.path / name).read_text() == (trained_model.directory / name).read_text()


def test_fit_older_run_keeps_order_fingerprint_and_conversion(
    image_directory, prepare_run, tmp_path
):
    data = shutil.copytree(image_directory, tmp_path / "images")
    run = prepare_run(data, tmp_path / "run")
    # An older run has no levels, and its snapshots and fingerprint are in the table's order.
    scan, manifest = scan_images(read_tagged(data), run), run.read_manifest()
    del manifest["levels"]
    manifest["fitted_on"].update(data=scan.ordered_fingerprint, held_out=2)
    run.init_run(manifest)
    run.write_snapshots(scan.images[2:], scan.images[:2], manifest["classes"])
    run.training_directory.mkdir()
    (run.training_directory / "epoch_1.pth").touch()
    expected = {path: path.read_text() for path in run.path.glob("*.json")}

    table = write_reversed_table(data, tmp_path / "reversed.csv")
    Image.new("RGB", (8, 8)).save(data / "new.gif")
    table.write_text(table.read_text(encoding="utf-8") + "\nnew.gif,007", encoding="utf-8")
    prepare_run(data, run.path, tags=table)
    run.train_snapshot_path.unlink()
    prepare_run(data, run.path, tags=data / "tags.csv")
    assert {path: path.read_text() for path in expected} == expected
    assert load_config(run.config_path).train_pipeline[0].levels == "high-byte"


def test_fit_during_another_fit_raises(image_directory, recipe, tmp_path, monkeypatch):
    other_data = write_val_directory(tmp_path / "other")

    def start_second_fit(*args):
        mmwsl.fit(other_data, tmp_path / "run", recipe=recipe)

    monkeypatch.setattr("mmwsl.apis.fit._train_run", start_second_fit)
    with pytest.raises(InputError, match="another command is writing"):
        mmwsl.fit(image_directory, tmp_path / "run", recipe=recipe)
    assert len(RunDirectory(tmp_path / "run").read_manifest()["classes"]) == 4


def test_write_weights_replaced_run_raises(image_directory, prepare_run, tmp_path):
    manifest = prepare_run(image_directory, tmp_path / "run").read_manifest()
    run = prepare_run(write_val_directory(tmp_path / "other"), tmp_path / "run")
    with pytest.raises(InputError, match="replaced by a different run"):
        run.write_weights({}, manifest)
    assert not run.weights_path.exists()


@pytest.mark.parametrize("image_format", [None, "BMP"])
def test_fit_val_with_copy_of_training_image_raises(
    image_directory, recipe, tmp_path, image_format
):
    val = write_val_directory(tmp_path / "val")
    shutil.copy(image_directory / "5.png", val / "2.png")
    if image_format:
        Image.open(image_directory / "5.png").save(val / "2.png", image_format)
    with pytest.raises(InputError, match=r"1 images of `val` are also.*2\.png = 5\.png"):
        mmwsl.fit(image_directory, tmp_path / "run", recipe=recipe, val=val)


def test_fit_unreadable_val_images_raise_unless_skip_bad(image_directory, recipe, tmp_path):
    val = write_val_directory(tmp_path / "val")
    (val / "1.png").unlink()
    (val / "2.png").write_text("not an image")
    with pytest.raises(InputError, match=r"(?s)2 of 3 images of `val`.*1\.png.*2\.png"):
        mmwsl.fit(image_directory, tmp_path / "run", recipe=recipe, val=val)
    mmwsl.fit(image_directory, tmp_path / "run", recipe=recipe, val=val, skip_bad=True)
    assert "1 validation images" in (tmp_path / "run/report.html").read_text(encoding="utf-8")


def test_fit_unknown_recipe_raises_before_reading_data(tmp_path):
    with pytest.raises(InputError, match="there is no recipe 'quick'"):
        mmwsl.fit(tmp_path / "missing", tmp_path / "run", recipe="quick")


def test_fit_reader_options_apply_to_data_and_val(image_directory, prepare_run, tmp_path):
    data, val = shutil.copytree(image_directory, tmp_path / "images"), tmp_path / "val"
    text = (data / "tags.csv").read_text(encoding="utf-8")
    (data / "tags.csv").write_text(text.replace("caf\xe9", "\u732b"), encoding="gbk")
    (write_val_directory(val) / "tags.csv").write_text("image,tags\n0.png,\u732b", encoding="gbk")
    run = prepare_run(data, tmp_path / "run", val=val, encoding="gbk")
    assert "\u732b 'x'" in run.read_manifest()["classes"]


def test_fit_logs_source_and_layout(image_directory, prepare_run, tmp_path, caplog):
    with caplog.at_level(logging.INFO, "mmwsl"):
        prepare_run(image_directory, tmp_path / "run")
    assert "tags.csv (layout: table)" in caplog.text


@pytest.mark.parametrize(
    "name", ["run.json", "train.json", "held_out.json", "model.safetensors", "training/losses.json"]
)
@pytest.mark.parametrize("content", [b'{"images": [{"id"', b"[1]", b"\xff\0"])
def test_fit_damaged_run_file_raises_with_its_name(
    trained_model, image_directory, recipe, tmp_path, name, content
):
    directory = shutil.copytree(trained_model.directory, tmp_path / "run")
    (directory / name).write_bytes(content)
    with pytest.raises(InputError, match=f"{name} is damaged"):
        mmwsl.fit(image_directory, directory, recipe=recipe)


@pytest.mark.parametrize("change", [dict(classes=3), dict(model={}), dict(levels=[1, 1])])
def test_load_invalid_manifest_value_raises(trained_model, tmp_path, change):
    run = RunDirectory(shutil.copytree(trained_model.directory, tmp_path / "run"))
    run.manifest_path.write_text(json.dumps(run.read_manifest() | change))
    with pytest.raises(InputError, match=r"run\.json"):
        mmwsl.load(run.path)


def test_fit_16_bit_images_uses_one_conversion_everywhere(image_directory, recipe, tmp_path):
    data = convert_to_16_bit(image_directory, tmp_path / "images")
    main(["fit", str(data), f"--out={tmp_path / 'run'}", f"--recipe={recipe}"])
    run = RunDirectory(tmp_path / "run")
    manifest = run.read_manifest()
    assert (manifest["format"], manifest["levels"]) == (2, [0, 4095])
    dark_image = read_image(data / "1.png", levels=[0, 4095])
    assert dark_image.max() <= 8
    loader = Compose(load_config(run.config_path).train_dataloader.dataset.pipeline[:1])
    assert np.array_equal(loader(dict(img_path=data / "1.png"))["original_rgb"], dark_image)
    (downscaled_path,) = run.downscaled_directory.iterdir()
    assert read_image(downscaled_path).max() > 150
    model = mmwsl.load(run.path)
    prediction = model.predict(data / "1.png")
    assert np.array_equal(prediction.tags, model.predict(dark_image).tags)
    main(["export", str(run.path), "--format=coco", f"--out={tmp_path / 'labels'}"])
    assert np.array_equal(read_image(tmp_path / "labels/images/1.png"), dark_image)


def test_load_run_without_levels_keeps_high_byte(trained_model, image_directory, tmp_path):
    path = convert_to_16_bit(image_directory, tmp_path / "images") / "2.png"
    run = RunDirectory(shutil.copytree(trained_model.directory, tmp_path / "run"))
    manifest = run.read_manifest()
    assert (manifest["format"], manifest.pop("levels")) == (1, None)
    run.manifest_path.write_text(json.dumps(manifest))
    samples = np.asarray(Image.open(path))
    for model, shift in ((mmwsl.load(run.path), 8), (trained_model, 4)):
        expected = model.predict((samples >> shift).astype(np.uint8))
        assert np.array_equal(model.predict(path).tags, expected.tags)


@pytest.mark.parametrize("names", [["LoadPhoto"], ["LoadImageFromFile", "KeepOriginal"]])
def test_loading_transforms_12_bit_image_is_not_black(tmp_path, names):
    Image.fromarray(np.uint16([[0, 2048, 4095]])).save(tmp_path / "a.png")
    results = Compose([dict(type=name) for name in names])(dict(img_path=str(tmp_path / "a.png")))
    assert results["img"][0, :, 0].tolist() == [0, 128, 255]
    assert np.array_equal(results["original_rgb"], results["img"])


def test_fit_val_with_rare_copy_scores_other_images(image_directory, prepare_run, tmp_path, caplog):
    (val := tmp_path / "val/007").mkdir(parents=True)
    for index in range(100):
        Image.new("RGB", (8, 8), (index, 0, 0)).save(val / f"{index}.png")
    shutil.copy(image_directory / "5.png", val / "0.png")
    prepare_run(image_directory, tmp_path / "run", val=val.parent)
    assert "Not scoring 1 copies of training images: 007/0.png = 5.png" in caplog.text
