"""An ensemble of tag heads.

Shapes: N images, C classes, K = C + 1 labels with the background first.
"""

from collections.abc import Sequence
from typing import Any

import torch
from mmengine.structures import BaseDataElement
from mmseg.registry import MODELS
from torch import Tensor, nn

from mmwsl.models.utils.training import average_losses


@MODELS.register_module()
class TagHeadMean(nn.Module):
    """A `tag_head` for `SelfTrainedHead` that averages the class maps of several `ILPDecodeHead`s.

    Each head has an independent loss. A single head on the concatenated features would rely on
    whichever features fit the tags most easily.

    Args:
        num_classes: K, including the background. It is passed to each head.
        heads: The configs of the heads. They must use the same pooling and output maps of the
            same size.
    """

    def __init__(self, num_classes: int, heads: Sequence[dict]) -> None:
        super().__init__()
        self.heads: Any = nn.ModuleList(
            MODELS.build({**head, "num_classes": num_classes}) for head in heads
        )

    def forward(self, inputs: Sequence[Tensor]) -> Tensor:
        """Compute the mean logits of the heads.

        Args:
            inputs: (N, D, h, w) feature maps.

        Returns:
            (N, K, h, w) logits.
        """
        return torch.stack([head(inputs) for head in self.heads]).mean(dim=0)

    def loss(
        self, inputs: Sequence[Tensor], samples: Sequence[BaseDataElement], train_cfg: Any
    ) -> dict[str, Tensor]:
        """Compute the mean tag loss of the heads.

        Args:
            inputs: (N, D, h, w) feature maps.
            samples: N data samples, each with (C,) `tags`.
            train_cfg: The model's training config, which is passed to each head.

        Returns:
            The scalar `loss_tags`.
        """
        return average_losses([head.loss(inputs, samples, train_cfg) for head in self.heads])

    def predict_tag_probabilities(self, logits: Tensor) -> Tensor:
        """Pool class maps into image-level probabilities, with the pooling of the first head.

        Args:
            logits: (N, K, h, w) logits without padding.

        Returns:
            (N, C) probabilities.
        """
        return self.heads[0].predict_tag_probabilities(logits)
