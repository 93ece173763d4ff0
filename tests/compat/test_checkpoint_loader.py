"""External checkpoints load as weights through mmengine and timm, and cannot execute code."""

import io
import pickle
import shutil
import socket
import tarfile
import threading
from argparse import Namespace
from collections import deque
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import huggingface_hub.constants
import numpy as np
import pytest
import timm
import torch
from mmengine.logging import HistoryBuffer
from mmengine.model import initialize
from mmengine.runner import load_checkpoint
from safetensors.torch import load_file

from mmwsl import InputError
from mmwsl.apis.config import load_config
from mmwsl.apis.train import train_model
from mmwsl.models import TimmTrunk
from mmwsl.utils.timm_models import create_timm_model


class Payload:
    def __init__(self, marker):
        self.marker = str(marker)

    def __reduce__(self):
        return open, (self.marker, "w")


def build_stock_checkpoint(state_dict):
    """Wrap `state_dict` with the Python objects that mmengine's `Runner` stores."""
    message_hub = dict(
        log_scalars={"train/loss": HistoryBuffer([0.5], [1])},
        runtime_info=dict(best=np.float64(0.3)),
        resumed_keys={"train/loss": True, "best": True},
    )
    extras = [Namespace(out=Path("a")), torch.device("cpu"), deque([1]), np.zeros(0), {range(2)}]
    return dict(meta=dict(epoch=12, extras=extras), state_dict=state_dict, message_hub=message_hub)


@pytest.fixture
def server_url(tmp_path, monkeypatch):
    """The URL of a local HTTP server for `tmp_path`."""
    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "torch"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.parametrize("zipped", [True, False])
def test_init_cfg_stock_checkpoint_initializes_layer(zipped, server_url, tmp_path):
    source = torch.nn.BatchNorm1d(3).to(torch.bfloat16)
    torch.nn.init.normal_(source.weight)
    file = tmp_path / "stock.pth"
    torch.save(
        build_stock_checkpoint(source.state_dict()), file, _use_new_zipfile_serialization=zipped
    )
    for location in (str(file), f"{server_url}/stock.pth"):
        layer = torch.nn.BatchNorm1d(3)
        initialize(layer, dict(type="Pretrained", checkpoint=location))
        assert layer.weight.tolist() == source.weight.tolist()


def test_load_from_stock_checkpoint_initializes_model(tiny_config, tmp_path):
    name, kernel = "backbone.trunk.model.conv1.0.weight", torch.full((16, 3, 3, 3), 0.25)
    torch.save(
        build_stock_checkpoint({name: kernel, "rpn_head.bias": torch.ones(1)}),
        tmp_path / "stock.pth",
    )
    options = {"load_from": str(tmp_path / "stock.pth"), "optim_wrapper.optimizer.lr": 0}
    cfg = load_config(tiny_config("wsddn"), options | dict(work_dir=str(tmp_path)))
    assert torch.equal(train_model(cfg).model.state_dict()[name], kernel)


def test_load_checkpoint_keeps_best_score_and_drops_config(tmp_path):
    saved = build_stock_checkpoint({})
    saved["meta"]["cfg"] = saved["message_hub"]["runtime_info"]["cfg"] = "print()"
    torch.save(saved, tmp_path / "stock.pth")
    checkpoint = load_checkpoint(torch.nn.ReLU(), str(tmp_path / "stock.pth"))
    assert checkpoint["message_hub"]["runtime_info"] == dict(best=0.3)
    assert "cfg" not in checkpoint["meta"]


def test_load_checkpoint_keeps_numpy_metadata(tmp_path):
    saved, palette = build_stock_checkpoint({}), np.uint8([[0, 0, 0], [128, 0, 0]])
    saved["meta"]["dataset_meta"] = dict(classes=np.array(["cat", "dog"]), palette=palette)
    torch.save(saved, tmp_path / "stock.pth")
    checkpoint = load_checkpoint(torch.nn.ReLU(), str(tmp_path / "stock.pth"))
    assert checkpoint["meta"]["dataset_meta"]["classes"].tolist() == ["cat", "dog"]
    assert np.array_equal(checkpoint["meta"]["dataset_meta"]["palette"], palette)


def test_timm_backbone_accepts_fine_tuned_file_and_init_cfg(tmp_path):
    source = timm.create_model("test_resnet", num_classes=3)
    prefixed_state = {f"module.{name}": value for name, value in source.state_dict().items()}
    torch.save(dict(model=prefixed_state), tmp_path / "weights.pth")
    network = create_timm_model("test_resnet", str(tmp_path / "weights.pth"))
    assert torch.equal(network.conv1[0].weight, source.conv1[0].weight)
    init_cfg = dict(type="Constant", layer="Conv2d", val=2)
    backbone = TimmTrunk("test_resnet", weights=None, init_cfg=init_cfg)
    backbone.init_weights()
    assert (backbone.trunk.model.conv1[0].weight == 2).all()


def test_create_timm_model_cached_weights_need_no_network(tiny_weights, tmp_path, monkeypatch):
    repository = tmp_path / "models--timm--test_resnet.r160_in1k"
    for directory in ("refs", "snapshots/0"):
        (repository / directory).mkdir(parents=True)
    (repository / "refs/main").write_text("0")
    file = shutil.copy(tiny_weights("test_resnet"), repository / "snapshots/0/model.safetensors")
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(
        socket.socket, "connect", lambda *args: pytest.fail("a network connection was opened")
    )
    assert torch.equal(create_timm_model("test_resnet").fc.weight, load_file(file)["fc.weight"])


def save_as_tar(content, file):
    with tarfile.open(file, "w") as archive:
        entry, data = tarfile.TarInfo("storages"), pickle.dumps(content, protocol=2)
        entry.size = len(data)
        archive.addfile(entry, io.BytesIO(data))


@pytest.mark.parametrize(
    "save",
    [
        torch.save,
        partial(torch.save, _use_new_zipfile_serialization=False),
        save_as_tar,
        lambda content, file: file.write_bytes(pickle.dumps(content)),
        pytest.param(
            lambda content, file: torch.jit.trace(torch.nn.ReLU(), torch.ones(1)).save(str(file)),
            marks=pytest.mark.skipif(not hasattr(torch.jit, "trace"), reason="no TorchScript"),
        ),
    ],
)
def test_load_checkpoint_any_file_format_executes_no_code(save, server_url, tmp_path):
    file = tmp_path / "bad.pth"
    save(dict(state_dict=dict(weight=Payload(tmp_path / "executed"))), file)
    for load in (
        lambda: load_checkpoint(torch.nn.ReLU(), str(file)),
        lambda: load_checkpoint(torch.nn.ReLU(), f"{server_url}/bad.pth"),
        lambda: create_timm_model("test_resnet", str(file)),
    ):
        with pytest.raises(InputError, match=r"bad\.pth"):
            load()
    assert not (tmp_path / "executed").exists()


def test_torch_load_weights_only_remains_strict(tmp_path):
    torch.save(build_stock_checkpoint({}), tmp_path / "stock.pth")
    load_checkpoint(torch.nn.ReLU(), str(tmp_path / "stock.pth"))
    with pytest.raises(pickle.UnpicklingError):
        torch.load(tmp_path / "stock.pth", weights_only=True)
