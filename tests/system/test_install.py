"""mmwsl installed from a wheel, an sdist or git, and run by mim."""

import re
import sys
from pathlib import Path

import pytest

MIM = ("-c", "from mim.cli import cli; cli()")


@pytest.fixture(scope="module")
def install(distributions, overlay, shell):
    """A function that installs mmwsl, and returns the `bin` and package directories."""

    def install_in_new_environment(kind):
        bin_directory, site_packages = overlay(sys.executable)
        pip = (bin_directory / "python", "-m", "pip", "install", "--no-deps", "--ignore-installed")
        shell(*pip, "--no-build-isolation", distributions[kind])
        return bin_directory, site_packages / "mmwsl"

    return install_in_new_environment


@pytest.mark.parametrize("kind", ["wheel", "sdist", "git"])
def test_installed_package_fits_and_predicts_outside_checkout(
    kind, install, shell, tiny_config, voc, root, tmp_path
):
    bin_directory, package = install(kind)
    for shipped, source in (
        (package / ".mim/configs", "configs"),
        (package / ".mim/tools", "tools"),
    ):
        files = [path for path in (root / source).rglob("*.*") if path.suffix != ".pyc"]
        assert all((shipped / path.relative_to(root / source)).is_file() for path in files)
    assert (package / "shipped/voc/model.safetensors").is_file()
    stages = "[dict(train=['masks', 'roi_head'], epochs=1, lr=1e-3)]"
    extra = f"custom_hooks = [dict(type='StageHook', stages={stages})]"
    recipe, run_directory = tiny_config("fast", extra, package / ".mim/configs"), tmp_path / "run"
    command = bin_directory / "mmwsl"
    shell(command, "fit", voc, "--split", "train", "--recipe", recipe, "--out", run_directory)
    shell(command, "predict", run_directory, voc / "JPEGImages", "--out", tmp_path / "predictions")
    assert (run_directory / "report.html").is_file()
    assert len(list(tmp_path.glob("predictions/masks/*.png"))) == 14


@pytest.mark.parametrize("kind", ["editable", "wheel"])
def test_mim_train_test_run_and_search_work(kind, install, shell, voc, tmp_path):
    bin_directory = Path(sys.executable).parent if kind == "editable" else install(kind)[0]
    mim = (bin_directory / "python", *MIM)
    options = (
        *("--gpus", "0", "--data-root", voc, "--train-split", "train", "--work-dir", tmp_path),
        *("--cfg-options", "model.backbone.model_name=test_resnet", "model.backbone.weights=None"),
        *("model.backbone.out_indices=[3]", "model.roi_head.region_mlp.model_name=None"),
        *("model.roi_head.region_mlp.in_features=192", "model.roi_head.region_mlp.out_features=8"),
        *("model.roi_head.bbox_roi_extractor.levels=[1]", "model.roi_head.num_classes=1"),
        *("train_cfg.max_epochs=1", "train_dataloader.dataset.indices=4"),
        *(f"{x}_dataloader.dataset.metainfo.classes=[dots]" for x in ("train", "val", "test")),
    )
    shell(*mim, "train", "mmwsl", "wsddn_vgg16_voc07.py", *options)
    checkpoint = ("--checkpoint", tmp_path / "epoch_1.pth")
    output = shell(*mim, "test", "mmwsl", "wsddn_vgg16_voc07.py", *checkpoint, *options)
    assert re.search(r"mAP: [\d.]+ .*CorLoc: [\d.]+", output)
    with pytest.raises(AssertionError, match=r"error: the config absent\.py does not exist"):
        shell(*mim, "run", "mmwsl", "search_thresholds", "absent.py", "absent.pth", "--out", "x.py")
    listing = shell(*mim, "search", "mmwsl", "--config", "wsddn_r50_cpu_voc07")
    assert "configs/wsddn/wsddn_r50_cpu_voc07.py" in listing
    assert re.search(r"map +\d+\.\d", listing)


def test_missing_mmcv_error_gives_install_command(overlay, shell, root):
    bin_directory, site_packages = overlay(sys.executable)
    base = Path((site_packages / "base.pth").read_text())
    (site_packages / "base.pth").write_text(str(root))
    for entry in base.iterdir():
        if not entry.name.startswith(("mmcv", "__editable__")) and entry.suffix != ".pth":
            (site_packages / entry.name).symlink_to(entry)
    shell(bin_directory / "python", "-c", "import mmwsl.readers")  # needs no OpenMMLab package
    message = r"ImportError: .* Run: pip install mmcv-lite==2\.1\.0"
    for first_use in ("mmwsl.register()", "import mmwsl.models", "import mmdet"):
        with pytest.raises(AssertionError, match=message):
            shell(bin_directory / "python", "-c", f"import mmwsl; {first_use}")
    with pytest.raises(AssertionError, match=r"mmcv is missing\. Run: pip install"):
        shell(bin_directory / "python", "-m", "mmwsl", "doctor")
