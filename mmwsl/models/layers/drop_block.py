"""The learned DropBlock of MIST (Ren et al., CVPR 2020)."""

import torch
from mmdet.registry import MODELS
from torch import Tensor, nn
from torch.nn.functional import gumbel_softmax, max_pool2d


@MODELS.register_module()
class LearnedDropBlock(nn.Module):
    """A dropout layer that learns to zero the most discriminative blocks of pooled RoI features.

    A small network predicts each bin's probability of being the center of a dropped block. Its
    gradient is reversed, so it is trained to increase the detector's loss.

    Args:
        in_channels: D, the number of channels of the (R, D, n, n) pooled features.
        channels: The width of the network's hidden layer.
        max_drop: The maximum probability that a bin is dropped; tau in the paper.
        block: The side of a block, in bins. It must be odd.
    """

    def __init__(
        self, in_channels: int, channels: int = 32, max_drop: float = 0.3, block: int = 3
    ) -> None:
        super().__init__()
        self.block = block
        # A bin is kept only if none of the block**2 bins around it is a center.
        self.max_center_prob = 1 - (1 - max_drop) ** (1 / block**2)
        self.odds = nn.Sequential(
            nn.Conv2d(in_channels, channels, 1), nn.ReLU(), nn.Conv2d(channels, 1, 3, padding=1)
        )

    def forward(self, pooled: Tensor) -> Tensor:
        """Zero the sampled blocks, and scale the other bins to compensate.

        Args:
            pooled: (R, D, n, n) pooled features of R regions.

        Returns:
            (R, D, n, n) features. In evaluation mode, `pooled` itself.
        """
        if not self.training:
            return pooled
        logits = self.odds(pooled.detach()).float()
        reversed_logits = 2 * logits.detach() - logits  # the same value, with a negated gradient
        center_probs = self.max_center_prob * reversed_logits.sigmoid() + 1e-9
        log_probs = torch.stack([center_probs.log(), (-center_probs).log1p()], dim=-1)
        centers = gumbel_softmax(log_probs, hard=True)[..., 0]
        keep_mask = 1 - max_pool2d(centers, self.block, stride=1, padding=self.block // 2)
        return pooled * (keep_mask / keep_mask.detach().mean().clamp(min=0.1)).to(pooled.dtype)
