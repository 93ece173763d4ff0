"""Training under SIGKILL, a full disk, concurrent use of a cache and a larger dataset."""

import os
import random
import re
import resource
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch

from mmwsl.datasets.synthetic import generate_dataset

NUM_KILLS = 20


@pytest.fixture(scope="module")
def config(tiny_config):
    return tiny_config("fast", "val_cfg = val_dataloader = val_evaluator = None")


@pytest.fixture(scope="module")
def start_training(config, root):
    """A function that starts or resumes training, given a work and a cache directory."""

    def start_process(directory, cache, *options, **popen_options):
        command = [sys.executable, "-u", root / "tools/train.py", config, "--resume"]
        return subprocess.Popen(
            list(map(str, [*command, "--work-dir", directory, *options])),
            env=dict(os.environ, MMWSL_CACHE=str(cache), OMP_NUM_THREADS="1", PYTHONWARNINGS=""),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            **popen_options,
        )

    return start_process


@pytest.fixture(scope="module")
def reference_run(start_training, tmp_path_factory):
    """The work directory of an uninterrupted run, with its cache in `cache`."""
    directory = tmp_path_factory.mktemp("reference_run")
    wait_for_success(start_training(directory, directory / "cache"))
    return directory


def wait_for_success(process):
    output, _ = process.communicate()
    assert process.returncode == 0, output
    return output


def assert_same_weights(*directories):
    first, second = (torch.load(path / "epoch_8.pth", weights_only=True) for path in directories)
    torch.testing.assert_close(first["state_dict"], second["state_dict"], atol=0, rtol=0)


def test_train_after_random_kills_gives_same_weights(start_training, reference_run, tmp_path):
    """Kills cycle through: during a cache write, during a checkpoint write, at a random time."""
    rng, work_directory, cache = random.Random(0), tmp_path / "run", tmp_path / "cache"
    targets = [(cache, "*/*/.*"), (work_directory, ".*.pth"), (work_directory, "nothing")]
    kill_count = interrupted_writes = 0
    while kill_count < NUM_KILLS:
        shutil.rmtree(work_directory, ignore_errors=True)
        while kill_count < NUM_KILLS and not (work_directory / "epoch_8.pth").exists():
            directory, temp_pattern = targets[kill_count % 3]
            if directory == cache:
                shutil.rmtree(cache, ignore_errors=True)
            previous_files = set(directory.glob(temp_pattern))
            with start_training(work_directory, cache) as process:
                assert any("Checkpoints will be saved" in line for line in process.stdout)
                time.sleep(rng.uniform(0, 0.8))
                while temp_pattern != "nothing" and process.poll() is None:
                    if set(directory.glob(temp_pattern)) - previous_files:
                        break
                process.kill()
            assert process.returncode in (0, -9)
            kill_count += process.returncode == -9
            interrupted_writes += bool(set(directory.glob(temp_pattern)) - previous_files)
        wait_for_success(start_training(work_directory, cache))
        assert_same_weights(work_directory, reference_run)
        assert not list(work_directory.glob(".*.pth"))
    assert interrupted_writes


def test_train_full_disk_prints_one_error_and_resumes(start_training, reference_run, tmp_path):
    """A file size limit interrupts a write, as a full disk does. Early checkpoints are smaller."""
    limit = (reference_run / "epoch_8.pth").stat().st_size * 2 // 3

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))

    process = start_training(tmp_path, reference_run / "cache", preexec_fn=limit_file_size)
    output, _ = process.communicate()
    assert re.search(r"^error: .*File too large: .*/epoch_5\.pth", output, re.MULTILINE)
    assert (process.returncode, "Traceback" in output) == (1, False)
    assert [path.name for path in tmp_path.glob("*.pth")] == ["epoch_4.pth"]
    wait_for_success(start_training(tmp_path, reference_run / "cache"))
    assert_same_weights(tmp_path, reference_run)


def test_train_unwritable_cache_warns_and_gives_same_weights(
    start_training, reference_run, tmp_path
):
    (tmp_path / "file").touch()  # even root cannot create a directory under a file
    assert "set MMWSL_CACHE to another" in wait_for_success(
        start_training(tmp_path / "run", tmp_path / "file")
    )
    assert_same_weights(tmp_path / "run", reference_run)


def test_concurrent_runs_repair_damaged_cache(start_training, reference_run, tmp_path):
    cache = shutil.copytree(reference_run / "cache", tmp_path / "cache")
    entries = {path: path.read_bytes() for path in sorted(cache.glob("*/*/*"))}
    for index, (path, content) in enumerate(entries.items()):
        path.write_bytes([content[:-9], content[::-1], b""][index % 3])
    for process in [start_training(tmp_path / name, cache) for name in "ab"]:
        wait_for_success(process)
    for name in "ab":
        assert_same_weights(tmp_path / name, reference_run)
    assert {path: path.read_bytes() for path in cache.glob("*/*/*")} == entries


def test_train_memory_independent_of_dataset_size(start_training, tmp_path):
    generate_dataset(tmp_path / "voc", dict(few=100, many=1000), side=96)
    peak_memory = dict(few=0, many=0)
    for split in peak_memory:
        data = ("--data-root", tmp_path / "voc", "--train-split", split)
        one_epoch = [f"custom_hooks.0.stages.{i}.epochs={int(i == 2)}" for i in range(3)]
        faster_method = "train_dataloader.dataset.pipeline.3.method=selective-search"
        options = (*data, "--cfg-options", *one_epoch, "train_cfg.max_epochs=1", faster_method)
        with start_training(tmp_path / split, tmp_path / f"{split}_cache", *options) as process:
            assert any("Saving checkpoint" in line for line in process.stdout)
            status = Path(f"/proc/{process.pid}/status").read_text()
            wait_for_success(process)
        peak_memory[split] = int(re.search(r"VmHWM:\s*(\d+)", status)[1])
    # In kB. Keeping the images and features in memory would take 70 MB.
    assert peak_memory["many"] - peak_memory["few"] < 25_000
