"""WSDDN (Bilen and Vedaldi, 2016) as a `roi_head` for mmdet's FastRCNN.

Shapes: N images, R regions per image, C classes. Boxes are xyxy, in pixels.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from mmdet.registry import MODELS
from mmdet.structures import SampleList
from mmdet.structures.bbox import bbox2roi
from mmengine.structures import InstanceData
from torch import Tensor, nn

from mmwsl.models.roi_heads.base_roi_head import BaseWeakRoIHead
from mmwsl.models.roi_heads.roi_extractors import SPPRoIExtractor
from mmwsl.models.utils.data_samples import stack_tags
from mmwsl.models.utils.training import average_losses
from mmwsl.ops.wsddn import (
    compute_image_loss,
    compute_region_log_scores,
    compute_spatial_regularizer,
)
from mmwsl.utils.errors import InputError


@MODELS.register_module()
class WSDDNRoIHead(BaseWeakRoIHead):
    """An RoI head that scores proposals with two softmax streams, supervised only by image tags.

    With a `refinement`, as in OICR, PCL and MIST, the streams supervise the refinement head, and
    only the refinement head is used at test time.

    Args:
        dropout: The dropout probability after fc7.
        temperature: The temperature of the softmax over regions: 1 in the paper's formula, and 2
            in its authors' code.
        box_score_gain: Pooled features are multiplied by 1 + `box_score_gain` * the proposal's
            score. 10 suits raw Edge Boxes scores; 0 disables the scaling.
        spatial_weight: The loss weight of the spatial regularizer; 0 disables it.
        drop_block: The config of a `LearnedDropBlock` for the pooled features, or None.
        **kwargs: The arguments of `BaseWeakRoIHead`: `num_classes`, `bbox_roi_extractor` (an
            `SPPRoIExtractor` or any of mmdet's), `region_mlp`, `refinement`, `train_cfg` and
            `test_cfg`.
    """

    def __init__(
        self,
        dropout: float = 0.5,
        temperature: float = 2.0,
        box_score_gain: float = 0.0,
        spatial_weight: float = 1e-4,
        drop_block: dict | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.temperature = temperature
        self.box_score_gain = box_score_gain
        self.spatial_weight = spatial_weight
        self.drop_block = MODELS.build(drop_block) if drop_block else nn.Identity()
        self.dropout = nn.Dropout(dropout)
        self.class_stream = nn.Linear(self.region_mlp.out_features, self.num_classes)
        self.region_stream = nn.Linear(self.region_mlp.out_features, self.num_classes)
        for stream in (self.class_stream, self.region_stream):
            nn.init.normal_(stream.weight, std=0.01)
            nn.init.zeros_(stream.bias)

    def loss(
        self, x: Sequence[Tensor], proposals: Sequence[InstanceData], samples: SampleList
    ) -> dict[str, Tensor]:
        """Compute the losses, each summed over the classes and averaged over the images.

        Args:
            x: (N, D, h, w) feature maps.
            proposals: Per image, the (R, 4) `bboxes` and the optional (R,) `scores` of its
                proposals.
            samples: N data samples, each with (C,) `tags`.

        Returns:
            The scalar `loss_tags`, and, if they are enabled, `loss_spatial` and the losses of
                `RefinementHead.loss_from_scores`.

        Raises:
            InputError: If an image has no proposals.
        """
        if not all(len(regions) for regions in proposals):
            raise InputError(
                "an image has no proposals: use ProposalLoader, which always outputs at least one"
            )
        batch_tags = stack_tags(samples, self.num_classes, x[0].device)
        batch_fc7 = self._extract_roi_feats(x, proposals)
        per_image_losses = []
        for fc7, regions, tags, sample in zip(batch_fc7, proposals, batch_tags, samples):
            # Read the tags on the host, so that the step does not synchronize with the device.
            present_classes = np.flatnonzero(sample.tags == 1).tolist()
            losses = self._compute_image_losses(fc7, regions.bboxes, tags, present_classes)
            per_image_losses.append(losses)
        return average_losses(per_image_losses)

    def predict_region_scores(
        self, x: Sequence[Tensor], proposals: Sequence[InstanceData]
    ) -> list[tuple[Tensor, Tensor]]:
        """Score every proposal with the refinement head if there is one, or with the two streams.

        Args:
            x: (N, D, h, w) feature maps.
            proposals: Per image, the (R, 4) `bboxes` and the optional (R,) `scores` of its
                proposals.

        Returns:
            Per image, (R, 4) boxes and their (R, C) scores, in the order of the proposals.
        """
        predictions = []
        for fc7, regions in zip(self._extract_roi_feats(x, proposals), proposals):
            if self.refinement:
                predictions.append(self.refinement(fc7, regions.bboxes))
            else:
                log_scores, _ = self._compute_log_scores(fc7)
                predictions.append((regions.bboxes, log_scores.exp()))
        return predictions

    def _extract_roi_feats(
        self, x: Sequence[Tensor], proposals: Sequence[InstanceData]
    ) -> Sequence[Tensor]:
        """Return the (R, out_features) fc7 features of each image's proposals."""
        extractor = self.bbox_roi_extractor
        rois = bbox2roi([regions.bboxes for regions in proposals])
        inverse_indices = None
        # DropBlock samples a mask per region, so it requires a row for every region.
        if isinstance(extractor, SPPRoIExtractor) and isinstance(self.drop_block, nn.Identity):
            rois, inverse_indices = extractor.deduplicate_rois(x, rois)
        pooled = self.drop_block(extractor(x[: extractor.num_inputs], rois))
        box_scores = torch.cat(
            [regions.get("scores", regions.bboxes.new_zeros(len(regions))) for regions in proposals]
        )
        fc7 = self.region_mlp(pooled, 1 + self.box_score_gain * box_scores, inverse_indices)
        return fc7.split([len(regions) for regions in proposals])

    def _compute_log_scores(self, fc7: Tensor) -> tuple[Tensor, Tensor]:
        """Apply both streams to one image's features; see `compute_region_log_scores`."""
        return compute_region_log_scores(
            self.class_stream(fc7), self.region_stream(fc7) / self.temperature
        )

    def _compute_image_losses(
        self, fc7: Tensor, boxes: Tensor, tags: Tensor, present_classes: Sequence[int]
    ) -> dict[str, Tensor]:
        """Compute the losses of one image. The spatial regularizer reads `fc7` before dropout."""
        features = self.dropout(fc7)
        log_scores, log_complements = self._compute_log_scores(features)
        losses = dict(loss_tags=compute_image_loss(log_scores, log_complements, tags))
        if self.spatial_weight:
            penalty = compute_spatial_regularizer(log_scores.exp(), fc7, boxes, tags)
            losses["loss_spatial"] = self.spatial_weight * penalty
        if self.refinement:
            scores = log_scores.exp()
            losses |= self.refinement.loss_from_scores(features, boxes, scores, present_classes)
        return losses
