"""An ensemble of RoI heads.

Shapes: N images, R regions per image, C classes, E heads. Boxes are xyxy, in pixels.
"""

from collections.abc import Sequence
from typing import Any

import torch
from mmdet.registry import MODELS
from mmdet.structures import SampleList
from mmengine.structures import InstanceData
from torch import Tensor, nn

from mmwsl.models.utils.training import average_losses


@MODELS.register_module()
class RoIHeadEnsemble(nn.Module):
    """A `roi_head` for `MaskSeededDetector` that merges several heads' boxes by NMS and voting.

    Args:
        heads: The configs of the `SeededRoIHead`s, which are trained independently on the same
            seeds.
        **common_args: Passed to every head: `num_classes`, which is required, and the `train_cfg`
            and `test_cfg` that the detector supplies.
    """

    def __init__(self, heads: Sequence[dict], **common_args: Any) -> None:
        super().__init__()
        self.heads: Any = nn.ModuleList(MODELS.build({**head, **common_args}) for head in heads)
        self.num_classes = common_args["num_classes"]

    def loss(
        self, x: Sequence[Tensor], proposals: Sequence[InstanceData], samples: SampleList
    ) -> dict[str, Tensor]:
        """Compute the mean losses of the heads.

        Args:
            x: (N, D, h, w) feature maps.
            proposals: Per image, the (R, 4) `bboxes` of its proposals.
            samples: N data samples with seeds.

        Returns:
            The scalar losses of `SeededRoIHead.loss`.
        """
        return average_losses([head.loss(x, proposals, samples) for head in self.heads])

    def predict_region_scores(
        self, x: Sequence[Tensor], proposals: Sequence[InstanceData]
    ) -> list[tuple[Tensor, Tensor]]:
        """Concatenate the boxes and scores that the heads predict, before NMS.

        Args:
            x: (N, D, h, w) feature maps.
            proposals: Per image, the (R, 4) `bboxes` of its proposals.

        Returns:
            Per image, (E * R, 4) boxes and their (E * R, C) scores, ordered by head.
        """
        per_head_predictions = [head.predict_region_scores(x, proposals) for head in self.heads]
        predictions = []
        for image_predictions in zip(*per_head_predictions):
            boxes, scores = zip(*image_predictions)
            predictions.append((torch.cat(boxes), torch.cat(scores)))
        return predictions

    def select_detections(self, boxes: Tensor, scores: Tensor) -> InstanceData:
        """Apply the post-processing of the first head to one image.

        Args:
            boxes: (E * R, 4) boxes.
            scores: Their (E * R, C) scores.

        Returns:
            The detections, as from `BaseWeakRoIHead.select_detections`.
        """
        return self.heads[0].select_detections(boxes, scores)
