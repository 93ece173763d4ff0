"""Each mmengine scheme loads through the safe reader, and safetensors files load as checkpoints."""

import json
import shutil
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import safetensors.torch
import torch
from mmengine import fileio
from mmengine.logging import HistoryBuffer
from mmengine.runner.checkpoint import CheckpointLoader, load_checkpoint

from mmwsl import InputError

URIS = ["s3://bucket/a.pth", "cluster:s3://bucket/a.pth", "petrel://bucket/a.pth"]
URIS += ["memory://bucket/a.pth", "pavi://a.pth", "open-mmlab://local"]


@pytest.fixture
def remote_file(tmp_path, monkeypatch):
    """The local file that mocks serve for each of `URIS`."""
    path = tmp_path / "a.pth"

    class MockBackend(fileio.BaseStorageBackend):
        def get(self, filepath):
            return path.read_bytes()

        get_text = None

    for prefix in ("s3", "petrel", "memory"):
        monkeypatch.setitem(fileio.backends.prefix_to_backends, prefix, MockBackend)
    monkeypatch.setattr("mmengine.fileio.io.backend_instances", {})
    model = SimpleNamespace(name="a.pth", download=lambda target: shutil.copy(path, target))
    pavi = SimpleNamespace(modelcloud=SimpleNamespace(get=lambda name: model))
    monkeypatch.setitem(sys.modules, "pavi", pavi)
    monkeypatch.setenv("MMENGINE_HOME", str(tmp_path))
    (tmp_path / "open_mmlab.json").write_text(json.dumps(dict(local="a.pth")))
    return path


@pytest.mark.parametrize("uri", URIS)
def test_load_checkpoint_any_scheme_uses_safe_reader(uri, remote_file):
    source, layer = torch.nn.Linear(2, 2), torch.nn.Linear(2, 2)
    meta = dict(cfg="print()", log=HistoryBuffer([0.5], [1]))
    torch.save(dict(state_dict=source.state_dict(), meta=meta), remote_file)
    assert load_checkpoint(layer, uri)["meta"] == dict(log={})
    assert torch.equal(layer.weight, source.weight)

    torch.save(dict(state_dict=dict(weight=Path("object"))), remote_file)
    with pytest.raises(InputError, match=r"a\.pth are Python objects"):
        load_checkpoint(layer, uri)


def test_load_checkpoint_safetensors_file_loads_weights(remote_file):
    source = torch.nn.Linear(2, 2)
    safetensors.torch.save_file(source.state_dict(), remote_file)
    for location in (str(remote_file), URIS[0]):
        load_checkpoint(layer := torch.nn.Linear(2, 2), location, strict=True)
        assert torch.equal(layer.weight, source.weight)
    remote_file.write_bytes(remote_file.read_bytes()[:-4])
    with pytest.raises(InputError, match=r"s3://bucket/a\.pth is damaged"):
        load_checkpoint(source, URIS[0])


@pytest.mark.parametrize(
    ("scope", "expected"), [("mmdet", ("cat",)), ("mmseg", ("background", "cat"))]
)
def test_load_checkpoint_run_weights_have_run_classes(scope, expected, tmp_path):
    safetensors.torch.save_file(dict(weight=torch.ones(1)), tmp_path / "model.safetensors")
    (tmp_path / "run.json").write_text(json.dumps(dict(classes=["cat"], scope=scope)))
    checkpoint = CheckpointLoader.load_checkpoint(str(tmp_path / "model.safetensors"))
    assert checkpoint["meta"]["dataset_meta"]["classes"] == expected
    assert list(checkpoint["state_dict"]) == ["weight"]
