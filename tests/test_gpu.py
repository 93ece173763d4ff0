"""Tests of the CUDA and mixed-precision paths against the CPU. They are skipped without a GPU."""

import pytest
import torch
from mmengine.dataset import pseudo_collate
from mmengine.registry import RUNNERS
from mmengine.runner import autocast

from mmwsl.apis.config import load_config
from mmwsl.apis.test import evaluate_checkpoints
from mmwsl.apis.train import train_model
from mmwsl.engine.hooks.fused_optimizer_hook import FusedOptimizerHook
from mmwsl.ops import window_max

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
MINERS = ["OICRMiner", "PCLMiner", "MISTMiner"]


@pytest.fixture
def load_tiny_config(tiny_config, tmp_path):
    """A function that loads a tiny recipe by name or, given a miner's name, WSDDN with it."""

    def load_by_name(name):
        cfg = load_config(tiny_config("wsddn" if name in MINERS else name))
        if name in MINERS:
            cfg.model.roi_head.refinement = dict(
                type="RefinementHead",
                stage_weights=[1, 1],
                box_stages=[1],
                miner=dict(type=name),
                cluster_loss=name == "PCLMiner",
            )
        cfg.work_dir = str(tmp_path)
        return cfg

    return load_by_name


@pytest.mark.parametrize("use_triton", [True, False])
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64])
@pytest.mark.parametrize("num_channels, window_count", [(3, 300), (600, 300), (3, 0)])
def test_window_max_on_gpu_matches_cpu(use_triton, dtype, num_channels, window_count, monkeypatch):
    if use_triton and not window_max._is_triton_available(torch.device("cuda")):
        pytest.skip("Triton is not available")
    monkeypatch.setattr(window_max, "_is_triton_available", lambda device: use_triton)
    torch.manual_seed(0)
    # Integer values often tie, and their sums are exact. Some windows extend outside the map.
    features = torch.randn(2, num_channels, 9, 12).mul(2).round().to(dtype)
    corners = torch.randint(-2, 15, (window_count, 2, 2)).sort(dim=1).values
    windows = torch.cat([torch.randint(2, (window_count, 1)), corners.flatten(1)], dim=1)
    grad_output = torch.randint(-2, 3, (window_count, num_channels)).to(dtype)

    def run_on_device(device):
        maps = features.to(device).requires_grad_()
        maxima = window_max.compute_window_max(maps, windows.to(device))
        assert torch.equal(maxima, window_max.compute_window_max(maps.detach(), windows.to(device)))
        return maxima.cpu(), torch.autograd.grad(maxima, maps, grad_output.to(device))[0].cpu()

    torch.testing.assert_close(run_on_device("cuda"), run_on_device("cpu"), atol=0, rtol=0)


@pytest.mark.parametrize("amp", [False, True])
@pytest.mark.parametrize("name", ["wsddn", *MINERS, "mil", "fast", "accurate"])
def test_recipe_on_gpu_trains_resumes_and_evaluates(name, amp, load_tiny_config, tmp_path):
    epochs = train_model(load_tiny_config(name), amp).epoch
    cfg = load_tiny_config(name)
    cfg.update(resume=True, load_from=str(tmp_path / f"epoch_{epochs - 1}.pth"))
    model = train_model(cfg, amp).model
    assert all(weight.is_cuda and weight.isfinite().all() for weight in model.parameters())
    scores = evaluate_checkpoints(
        load_tiny_config(name), [tmp_path / f"epoch_{epochs}.pth"], amp, tta=name != "accurate"
    )
    assert max(scores.values()) > 0


@pytest.mark.parametrize("amp", [False, True])
@pytest.mark.parametrize("name", ["wsddn", "MISTMiner", "fast"])
@torch.no_grad()
def test_predicted_tags_on_gpu_match_cpu(name, amp, load_tiny_config):
    runner = RUNNERS.build(load_tiny_config(name))

    def predict_tags(device):
        batch = pseudo_collate([runner.test_dataloader.dataset[0]])
        (sample,) = runner.model.to(device).eval().test_step(batch)
        return (sample.pred_tags if "pred_tags" in sample else sample.pred_instances.tags).cpu()

    with autocast(enabled=amp):
        gpu_tags = predict_tags("cuda")
    torch.testing.assert_close(gpu_tags, predict_tags("cpu"), atol=5e-3, rtol=0)


@pytest.mark.parametrize("wrapper", ["OptimWrapper", "AmpOptimWrapper"])
@pytest.mark.parametrize("name", ["wsddn", *MINERS])
def test_training_step_on_gpu_never_synchronizes(name, wrapper, load_tiny_config):
    runner = RUNNERS.build(load_tiny_config(name))
    runner.optim_wrapper = runner.build_optim_wrapper(dict(runner.optim_wrapper, type=wrapper))
    FusedOptimizerHook().before_train(runner)
    model, batch = runner.model.train(), next(iter(runner.train_dataloader))
    model.train_step(batch, runner.optim_wrapper)
    batch = model.data_preprocessor(batch, training=True)
    torch.cuda.set_sync_debug_mode("error")
    try:
        with runner.optim_wrapper.optim_context(model):
            loss, _ = model.parse_losses(model(**batch, mode="loss"))
        runner.optim_wrapper.update_params(loss)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert loss.isfinite()
