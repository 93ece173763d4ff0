"""The rules for writing to a run directory."""

import pytest

from mmwsl import InputError
from mmwsl.runs.directory import RunDirectory


def make_manifest(seed):
    return dict(
        format=1, classes=[], fitted_on=dict(seed=seed), scope="mmdet", model={}, pipeline=[]
    )


def test_init_run_replaces_different_run_only_before_first_checkpoint(tmp_path):
    run = RunDirectory(tmp_path)
    run.init_run(make_manifest(seed=0))
    run.init_run(make_manifest(seed=1))
    run.training_directory.mkdir()
    (run.training_directory / "epoch_1.pth").touch()
    run.init_run(make_manifest(seed=1))
    with pytest.raises(InputError, match=r"different run \(its seed is different"):
        run.init_run(make_manifest(seed=2))
    assert run.read_manifest() == make_manifest(seed=1)


def test_lock_interrupted_removes_only_created_directories(tmp_path):
    run = RunDirectory(tmp_path / "parent/run")
    with pytest.raises(KeyboardInterrupt), run.lock():
        run.staging_directory.mkdir(parents=True)
        (run.staging_directory / "copy.jpg").touch()
        raise KeyboardInterrupt
    assert not list(tmp_path.iterdir())


def test_lock_nonempty_directory_raises_before_writing(tmp_path):
    (tmp_path / "train.json").write_text("{}")
    with pytest.raises(InputError, match="is not a run"), RunDirectory(tmp_path).lock():
        pytest.fail("the block must not run")
