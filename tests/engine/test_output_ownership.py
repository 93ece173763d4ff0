"""Training and testing never replace a config, a checkpoint or a file of the user."""

import io
import pickle
import shutil

import pytest
import torch
from mmengine.fileio import BaseStorageBackend, FileClient, backends
from mmengine.fileio import io as file_io

from mmwsl import InputError
from mmwsl.apis.config import load_config
from mmwsl.apis.test import evaluate_checkpoints
from mmwsl.apis.train import train_model
from mmwsl.engine.checkpoints import find_last_checkpoint
from mmwsl.utils.output_lock import lock_directory

ONE_EPOCH = {
    "train_cfg.max_epochs": 1,
    "val_cfg": None,
    "val_dataloader": None,
    "val_evaluator": None,
}


@pytest.fixture(scope="module")
def config(tiny_config):
    return tiny_config("mil")


@pytest.fixture(scope="module")
def trained_directory(config, tmp_path_factory):
    directory = tmp_path_factory.mktemp("run")
    train_model(load_config(config, ONE_EPOCH | dict(work_dir=str(directory))))
    return directory


@pytest.fixture
def work_directory(trained_directory, tmp_path):
    return shutil.copytree(trained_directory, tmp_path / "work")


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir() if path.is_file()}


def test_train_in_config_directory_keeps_config(config, tmp_path):
    path = shutil.copy(config, tmp_path)
    train_model(load_config(path, ONE_EPOCH | dict(work_dir=str(tmp_path))))
    assert (tmp_path / config.name).read_bytes() == config.read_bytes()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (dict(train_split="test"), "from an earlier training run"),
        (dict(train_split="test", resume=True), "different set of training images"),
        ({"model.data_preprocessor.pad_val": 1, "resume": True}, "different model config"),
    ],
)
def test_train_other_run_in_work_dir_raises(config, work_directory, options, message):
    expected = read_files(work_directory)
    with pytest.raises(InputError, match=message):
        train_model(load_config(config, options | dict(work_dir=str(work_directory))))
    assert read_files(work_directory) == expected


def test_train_resume_with_moved_data_and_more_epochs_continues(
    config, work_directory, voc, tmp_path
):
    data_root = shutil.copytree(voc, tmp_path / "voc")
    options = dict(work_dir=str(work_directory), data_root=data_root, resume=True)
    options |= ONE_EPOCH | {"train_cfg.max_epochs": 2}
    assert train_model(load_config(config, options)).resumed_from.endswith("work/epoch_1.pth")
    assert (work_directory / "epoch_2.pth").exists()


def test_train_resume_into_other_work_dir_forgets_best_checkpoint(config, work_directory, tmp_path):
    """mmengine deletes the recorded best checkpoint when it saves a better one."""
    path = work_directory / "epoch_1.pth"
    checkpoint = torch.load(path, weights_only=True)
    checkpoint["message_hub"]["runtime_info"]["best_ckpt"] = str(work_directory / "best_1.pth")
    torch.save(checkpoint, path)
    options = dict(work_dir=str(tmp_path / "other"), resume=True, load_from=str(path))
    runner = train_model(load_config(config, ONE_EPOCH | options))
    assert "best_ckpt" not in runner.message_hub.runtime_info


def test_train_locked_work_dir_raises(config, tmp_path):
    with lock_directory(tmp_path), pytest.raises(InputError, match="another command is writing"):
        train_model(load_config(config, dict(work_dir=str(tmp_path))))


def test_train_remote_out_dir_uploads_checkpoint(config, tmp_path, monkeypatch):
    objects = {}

    class MemoryBackend(BaseStorageBackend):
        get = get_text = staticmethod(objects.get)

        def put(self, content, path):
            objects[path] = content

        def join_path(self, *parts):
            return "/".join(parts)

    monkeypatch.setitem(backends.prefix_to_backends, "memory", MemoryBackend)
    monkeypatch.setitem(FileClient._prefix_to_backends, "memory", MemoryBackend)
    monkeypatch.setattr(file_io, "backend_instances", {})
    monkeypatch.chdir(tmp_path)
    options = {"work_dir": "work", "default_hooks.checkpoint.out_dir": "memory://bucket"}
    train_model(load_config(config, ONE_EPOCH | options))
    url = "memory://bucket/work/epoch_1.pth"
    assert list(objects) == [url]
    assert torch.load(io.BytesIO(objects[url]), weights_only=True)["meta"]["epoch"] == 1
    assert find_last_checkpoint(tmp_path / "work") == url
    assert [path.name for path in tmp_path.iterdir()] == ["work"]


def test_evaluate_checkpoints_replaces_only_its_own_files(config, work_directory, voc, tmp_path):
    data_root = shutil.copytree(voc, tmp_path / "voc")
    cfg = load_config(config, dict(work_dir=str(work_directory), data_root=data_root))
    checkpoints, mask_directory = [work_directory / "epoch_1.pth"], data_root / "SegmentationClass"
    expected = read_files(work_directory)
    with pytest.raises(InputError, match="SegmentationClass contains other files"):
        evaluate_checkpoints(cfg, checkpoints, out=str(mask_directory))
    assert read_files(mask_directory) == read_files(voc / "SegmentationClass")
    for _ in range(2):
        evaluate_checkpoints(cfg, checkpoints, out=f"{tmp_path}/out", show_dir=f"{tmp_path}/out")
    assert len(list(tmp_path.glob("out/test_*"))) == 2 * 4
    assert read_files(work_directory) == expected


def test_evaluate_checkpoints_partly_annotated_split_writes_boxes(tiny_config, voc, tmp_path):
    config, options = tiny_config("wsddn"), dict(work_dir=str(tmp_path / "work"))
    train_model(load_config(config, ONE_EPOCH | options))
    ignore = shutil.ignore_patterns("test_0001.xml")
    data_root = shutil.copytree(voc, tmp_path / "voc", ignore=ignore)
    cfg = load_config(config, options | dict(data_root=data_root))
    checkpoints, path = [tmp_path / "work/epoch_1.pth"], tmp_path / "out/boxes.pkl"
    with pytest.raises(InputError, match=r"test_0001\.xml"):
        evaluate_checkpoints(cfg, checkpoints)
    assert evaluate_checkpoints(cfg, checkpoints, out=str(path), show_dir=str(path.parent)) == {}
    assert len(pickle.loads(path.read_bytes())) == 4
    path.write_text("user file")
    with pytest.raises(InputError, match="were modified"):
        evaluate_checkpoints(cfg, checkpoints, out=str(path))
