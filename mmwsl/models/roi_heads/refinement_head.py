"""Region classifiers and box regressors that are supervised by seed boxes.

Shapes, for one image: R regions, C classes, D features per region. Boxes are xyxy.
"""

import math
from collections.abc import Sequence

import torch
from mmdet.registry import MODELS
from torch import Tensor, nn

from mmwsl.ops.losses import compute_box_loss, compute_cluster_loss, compute_label_loss
from mmwsl.ops.mining import mine_seeds
from mmwsl.ops.seed_boxes import Seeds, assign_seeds, decode_deltas, encode_deltas
from mmwsl.utils.errors import InputError

_INITIAL_BACKGROUND_ODDS = 20  # against all the classes together


@MODELS.register_module()
class RefinementHead(nn.Module):
    """Linear refinement stages on region features, as in OICR, PCL and MIST.

    Each region is assigned to the seed with which it has the highest IoU.

    Args:
        in_features: D. The RoI head supplies it.
        num_classes: C, excluding the background. The RoI head supplies it.
        stage_weights: The loss weight of each stage. Its length is the number of stages.
        box_stages: The zero-based indices of the stages that have a class-agnostic box regressor.
        miner: The config of the seed miner, such as `OICRMiner`, which selects each stage's seeds
            from the scores of the previous stage. None if the RoI head supplies the seeds.
        fg_iou: The minimum IoU at which a region has the class of its seed. Below it, the region
            is background.
        ignore_iou: A region whose IoU is below this value has a loss weight of 0.
        regress_iou: The minimum IoU at which a region is regressed to its seed.
        cluster_loss: Whether to use PCL's loss on the mean probability of each seed's regions,
            instead of the cross-entropy per region.
    """

    def __init__(
        self,
        in_features: int,
        num_classes: int,
        stage_weights: Sequence[float] = (1.0,),
        box_stages: Sequence[int] = (),
        miner: dict | None = None,
        fg_iou: float = 0.5,
        ignore_iou: float = 0.0,
        regress_iou: float = 0.5,
        cluster_loss: bool = False,
    ) -> None:
        super().__init__()
        if not stage_weights or set(box_stages) - set(range(len(stage_weights))):
            raise InputError(
                "RefinementHead requires at least one stage, and box_stages must be stage indices, "
                f"but got stage_weights={stage_weights} and box_stages={box_stages}"
            )
        self.stage_weights = stage_weights
        self.cluster_loss = cluster_loss
        self.fg_iou, self.ignore_iou, self.regress_iou = fg_iou, ignore_iou, regress_iou
        self.miner = None if miner is None else MODELS.build(miner)
        classifiers = [_build_linear(in_features, num_classes + 1) for _ in stage_weights]
        if miner:
            # Nearly all regions are background. A stage that has to learn this prior through its
            # weights assigns the highest class scores to the regions with the smallest features.
            background_bias = math.log(_INITIAL_BACKGROUND_ODDS * num_classes)
            for classifier in classifiers:
                nn.init.constant_(classifier.bias[:1], background_bias)
        self.classifiers = nn.ModuleList(classifiers)
        self.regressors = nn.ModuleDict(
            {str(stage): _build_linear(in_features, 4) for stage in box_stages}
        )

    def forward(self, features: Tensor, boxes: Tensor) -> tuple[Tensor, Tensor]:
        """Classify and regress regions, averaging over the stages.

        Args:
            features: (R, D) region features.
            boxes: (R, 4) boxes.

        Returns:
            The (R, 4) regressed boxes, or `boxes` if no stage has a regressor, and their (R, C)
                class probabilities.
        """
        stage_scores = [
            classifier(features).float().softmax(dim=1)[:, 1:] for classifier in self.classifiers
        ]
        if stage_deltas := [regressor(features) for regressor in self.regressors.values()]:
            boxes = decode_deltas(boxes, torch.stack(stage_deltas).mean(dim=0))
        return boxes, torch.stack(stage_scores).mean(dim=0)

    def loss_from_seeds(self, features: Tensor, boxes: Tensor, seeds: Seeds) -> dict[str, Tensor]:
        """Compute the losses with the same seeds for every stage.

        Args:
            features: (R, D) region features.
            boxes: (R, 4) boxes.
            seeds: The seeds, in the coordinate system of `boxes`.

        Returns:
            The scalars `loss_cls<i>` for each stage i, and `loss_box<i>` for each of `box_stages`.
        """
        losses: dict[str, Tensor] = {}
        for stage, classifier in enumerate(self.classifiers):
            logits = classifier(features)
            losses |= self._compute_stage_losses(stage, logits, features, boxes, seeds)
        return losses

    def loss_from_scores(
        self, features: Tensor, boxes: Tensor, scores: Tensor, present_classes: Sequence[int]
    ) -> dict[str, Tensor]:
        """Compute the losses with each stage's seeds mined from the scores of the previous stage.

        Args:
            features: (R, D) region features.
            boxes: (R, 4) boxes.
            scores: The (R, C) scores from which the seeds of the first stage are mined.
            present_classes: The indices of the classes that the image is tagged with.

        Returns:
            The scalars `loss_cls<i>` for each stage i, and `loss_box<i>` for each of `box_stages`.

        Raises:
            InputError: If the head has no `miner`.
        """
        if self.miner is None:
            raise InputError(
                "a RefinementHead in a WSDDNRoIHead requires a miner, such as OICRMiner"
            )
        losses: dict[str, Tensor] = {}
        for stage, classifier in enumerate(self.classifiers):
            seeds = mine_seeds(self.miner, scores.detach(), boxes, present_classes)
            logits = classifier(features)
            losses |= self._compute_stage_losses(stage, logits, features, boxes, seeds)
            scores = logits.float().softmax(dim=1)[:, 1:]
        return losses

    def _compute_stage_losses(
        self, stage: int, logits: Tensor, features: Tensor, boxes: Tensor, seeds: Seeds
    ) -> dict[str, Tensor]:
        """Assign the regions to seeds, and compute the losses of one stage."""
        ious, seed_indices = assign_seeds(boxes, seeds)
        seed_labels = seeds.labels[seed_indices].clamp(min=0)
        seed_weights = seeds.weights[seed_indices] * (ious >= self.ignore_iou)
        # The IoU is -1 in an image without seeds, where every region is background with weight 1.
        weights = torch.where(ious < 0, 1, seed_weights) * self.stage_weights[stage]
        labels = seed_labels * (ious >= self.fg_iou)
        if self.cluster_loss:
            classification_loss = compute_cluster_loss(logits, labels, weights, seed_indices)
        else:
            classification_loss = compute_label_loss(logits, labels, weights)
        losses = {f"loss_cls{stage}": classification_loss}
        if str(stage) in self.regressors:
            losses[f"loss_box{stage}"] = compute_box_loss(
                self.regressors[str(stage)](features),
                encode_deltas(boxes, seeds.boxes[seed_indices]),
                weights * ((ious >= self.regress_iou) & (seed_labels > 0)),
            )
        return losses


def _build_linear(in_features: int, out_features: int) -> nn.Linear:
    """Build a linear layer with normal weights of standard deviation 0.01 and a zero bias."""
    layer = nn.Linear(in_features, out_features)
    nn.init.normal_(layer.weight, std=0.01)
    nn.init.zeros_(layer.bias)
    return layer
