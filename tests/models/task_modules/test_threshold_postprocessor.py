"""Tests of `ThresholdPostprocessor`."""

from mmengine.registry import init_default_scope
from mmseg.registry import MODELS
from torch import nn

from mmwsl.models import BoxPrior
from mmwsl.models.task_modules.threshold_postprocessor import ThresholdPostprocessor


@MODELS.register_module(force=True)
class IdentityPrior(nn.Module):
    """A prior that follows the documented protocol without a base class from mmwsl."""

    def forward(self, scores, sample):
        return scores


def test_remove_voting_priors_keeps_other_priors_in_order():
    init_default_scope("mmseg")
    priors = [dict(type=name) for name in ("BoxPrior", "SuperpixelPrior", "IdentityPrior")]
    postprocessor = ThresholdPostprocessor(2, 0.25, priors)
    postprocessor.remove_voting_priors()
    assert [type(prior) for prior in postprocessor.priors] == [BoxPrior, IdentityPrior]
