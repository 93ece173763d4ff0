"""Tests of `RegionMLP`."""

import timm
import torch
from torch import nn

from mmwsl.models import RegionMLP
from mmwsl.models.roi_heads import region_mlp


def test_init_weights_reproduces_pretrained_classifier(monkeypatch):
    torch.manual_seed(0)
    classifier = timm.models.vgg.ConvMlp(4, 12, kernel_size=3).eval()
    network = nn.ModuleDict(dict(pre_logits=classifier))
    monkeypatch.setattr(region_mlp, "create_timm_model", lambda *args: network)
    pooled = torch.randn(5, 4, 3, 3)
    mlp = RegionMLP(36, 12, model_name="vgg").eval()
    mlp.init_weights()
    torch.testing.assert_close(mlp(pooled, torch.ones(5)), classifier(pooled).flatten(1))
