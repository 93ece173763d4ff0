"""Two CPU ranks, under torch's launcher and under Slurm's environment variables."""

import os
import pickle
import re
import shutil

import pytest
import torch

from mmwsl.apis.config import load_config
from mmwsl.apis.test import evaluate_checkpoints
from mmwsl.apis.train import train_model

# No randomness within a step. With three validation images, one rank gets a padding sample.
DETERMINISTIC_OVERRIDES = """
model["roi_head"].update(dropout=0)
model["roi_head"]["region_mlp"].update(dropout=0)
del train_pipeline[2:4]
val_dataloader["dataset"].update(indices=3)
train_cfg.update(val_interval=2)
"""

# A mock `srun` that starts the tasks locally, with the variables that Slurm documents.
SRUN = """#!/usr/bin/env bash
while [[ $1 == --* ]]; do [[ $1 == --ntasks=* ]] && export SLURM_NTASKS=${1#*=}; shift; done
for task in $(seq 0 $((SLURM_NTASKS - 1))); do
    SLURM_PROCID=$task SLURM_LOCALID=$task SLURM_NODELIST=localhost "$@" &
    tasks+=($!)
done
for task in "${tasks[@]}"; do wait "$task" || exit 1; done
"""


def parse_last_metric(name, output):
    return float(re.findall(rf"{name}: ([\d.]+)", output)[-1])


def test_two_ranks_match_one_process_with_double_batch_size(
    tiny_config, tiny_weights, root, shell, port, tmp_path
):
    backbone_weights = f"model['backbone'].update(weights={tiny_weights('test_resnet')!r})"
    config = tiny_config("wsddn", DETERMINISTIC_OVERRIDES + backbone_weights)
    single_process = train_model(load_config(config, dict(work_dir=str(tmp_path / "one"))))
    options = ("--work-dir", tmp_path / "two", "--cfg-options", "train_dataloader.batch_size=1")
    train_output = shell(root / "tools/dist_train.sh", config, 2, *options, PORT=port)
    files = [tmp_path / name / "epoch_2.pth" for name in ("one", "two")]
    one, two = (torch.load(file, weights_only=True)["state_dict"] for file in files)
    torch.testing.assert_close(one, two, atol=1e-4, rtol=1e-3)
    test_command = (root / "tools/dist_test.sh", config, files[0], 2, *options)
    test_output = shell(*test_command, "--out", tmp_path / "boxes.pkl", PORT=port)
    assert len(pickle.loads((tmp_path / "boxes.pkl").read_bytes())) == 3
    expected = single_process.message_hub.get_scalar("val/pascal_voc/mAP").current()
    scores = [parse_last_metric("mAP", output) for output in (train_output, test_output)]
    assert scores == pytest.approx([expected] * 2, abs=1e-3)


def test_slurm_ranks_use_common_cache_and_handle_negative_images(
    tiny_config, voc, root, shell, port, tmp_path
):
    """The tenth synthetic image has no tags, and a batch of one lacks most classes."""
    (tmp_path / "srun").write_text(SRUN)
    (tmp_path / "srun").chmod(0o755)
    config = tiny_config("fast", "val_dataloader['dataset'].update(indices=3)")
    slurm_environment = dict(
        PATH=f"{tmp_path}:{os.environ['PATH']}",
        GPUS="2",
        MASTER_ADDR="127.0.0.1",
        MASTER_PORT=port,
        MMWSL_CACHE=str(tmp_path / "cache"),
    )
    data_root = shutil.copytree(
        voc, tmp_path / "voc", ignore=shutil.ignore_patterns("test_0001.png")
    )
    job = ("partition", "name", config)
    options = ("--work-dir", tmp_path / "out", "--data-root", data_root)
    train_output = shell(root / "tools/slurm_train.sh", *job, *options, **slurm_environment)
    assert "GPU number: 2" in train_output
    for kind in ("features", "proposals"):
        assert len(list(tmp_path.glob(f"cache/{kind}-v1/*/*"))) == 10 + 3
    checkpoint = tmp_path / "out/epoch_8.pth"
    test_output = shell(
        root / "tools/slurm_test.sh", *job, checkpoint, *options, **slurm_environment
    )
    cfg = load_config(config, dict(work_dir=str(tmp_path / "one"), data_root=data_root))
    single_process = evaluate_checkpoints(cfg, [checkpoint])
    assert parse_last_metric("masks", test_output) == 2
    assert parse_last_metric("mIoU", test_output) == pytest.approx(single_process["mIoU"], abs=0.05)


def test_two_ranks_resume_and_write_masks_but_do_not_restart(
    tiny_config, root, shell, port, tmp_path
):
    config, options = tiny_config("mil"), ("--work-dir", tmp_path / "work")
    train = (root / "tools/dist_train.sh", config, 2, *options)
    shell(*train, "--cfg-options", "train_cfg.max_epochs=1", PORT=port)
    with pytest.raises(AssertionError, match="is from an earlier training run"):
        shell(*train, PORT=port)
    assert "resumed epoch: 1" in shell(*train, "--resume", PORT=port)
    test = (root / "tools/dist_test.sh", config, tmp_path / "work/epoch_2.pth", 2, *options)
    shell(*test, "--out", tmp_path / "masks", PORT=port)
    assert len(list(tmp_path.glob("masks/*.png"))) == 4
