"""A tag head whose pooling is weighted by a foreground prior.

Shapes: N images, C classes, K = C + 1 labels with the background first, M linear classifiers.
"""

from collections.abc import Sequence
from typing import Any

import torch
from mmengine.dist import all_reduce
from mmengine.structures import BaseDataElement
from mmseg.registry import MODELS
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from mmwsl.models.utils.data_samples import crop_padding, stack_tags
from mmwsl.ops.foreground_prior import compute_background_loss, weighted_lse_pool
from mmwsl.utils.errors import InputError

_INITIAL_LOGIT = -3.0  # most locations show none of the classes
_MIN_TAG_RATE = 0.01
_MIN_SKILL = 0.01


@MODELS.register_module()
class PriorTagHead(nn.Module):
    """A `tag_head` for `SelfTrainedHead`: linear classifiers with prior-weighted LSE pooling.

    Tags alone do not distinguish an object from its context. The foreground prior does so in two
    ways: it weights the pooling, and class scores are penalized where it is low.

    Each classifier has its own feature map and sharpness, and an independent loss. A class map is
    their weighted mean. Per class, a classifier's weight is the square of the fraction of the tag's
    entropy that it explains, measured on each image before the update from that image. Shallow
    features localize more precisely, and so they count wherever they suffice to predict the tag.

    Args:
        num_classes: K, including the background.
        in_channels: The number of channels of each feature map that is read.
        in_index: The index of each classifier's feature map.
        r: The sharpness of each classifier's pooling.
        prior_index: The index of the (N, 1, h, w) foreground logits, as from `ForegroundViT`.
        background_weight: The weight of `mmwsl.ops.foreground_prior.compute_background_loss`.
    """

    # The step count, and running means per class: of the tag and of each classifier's tag loss.
    step_count: Tensor
    running_means: Tensor
    r: Tensor

    def __init__(
        self,
        num_classes: int,
        in_channels: int,
        in_index: Sequence[int],
        r: Sequence[float],
        prior_index: int = -1,
        background_weight: float = 0.3,
    ) -> None:
        super().__init__()
        if not in_index or len(r) != len(in_index) or not min(r) > 0:
            raise InputError(
                f"PriorTagHead needs one positive r per entry of in_index={in_index}, not {r}"
            )
        self.num_classes = num_classes
        self.in_index, self.prior_index = in_index, prior_index
        self.background_weight = background_weight
        self.weight = nn.Parameter(torch.zeros(len(in_index), in_channels, num_classes - 1))
        self.bias = nn.Parameter(torch.zeros(len(in_index), num_classes - 1))
        self.register_buffer("r", torch.tensor(r, dtype=torch.float32)[:, None], persistent=False)
        self.register_buffer("step_count", torch.zeros(()))
        self.register_buffer("running_means", torch.zeros(len(in_index) + 1, num_classes - 1))

    def forward(self, inputs: Sequence[Tensor]) -> Tensor:
        """Compute the class maps.

        Args:
            inputs: (N, D, h, w) feature maps, and the foreground logits.

        Returns:
            (N, K, h, w) logits. Those of the background are the negated foreground logits.
        """
        weights = self.compute_classifier_weights()[..., None, None]
        class_maps = (self._classify_locations(inputs) * weights).sum(dim=1) + _INITIAL_LOGIT
        return torch.cat([-inputs[self.prior_index], class_maps], dim=1)

    def loss(
        self, inputs: Sequence[Tensor], samples: Sequence[BaseDataElement], train_cfg: Any = None
    ) -> dict[str, Tensor]:
        """Compute the losses of every classifier, and update the running means.

        Args:
            inputs: (N, D, h, w) feature maps, and the foreground logits.
            samples: N data samples, each with (C,) `tags`.
            train_cfg: Unused; `SelfTrainedHead` passes it.

        Returns:
            The scalars `loss_tags` and `loss_background`: sums over the classes, and means over
                the classifiers and the images.
        """
        tags = stack_tags(samples, self.num_classes - 1, self.weight.device)
        scores, background_losses = [], []
        priors = inputs[self.prior_index][:, 0]
        for maps, prior, sample in zip(self._classify_locations(inputs), priors, samples):
            maps, prior = crop_padding(maps, sample), crop_padding(prior, sample)
            scores.append(weighted_lse_pool(maps, prior, self.r) + _INITIAL_LOGIT)
            background_losses.append(compute_background_loss(maps, prior))
        logits, targets = torch.stack(scores), (tags == 1).float()[:, None]
        tag_losses = (tags >= 0)[:, None] * binary_cross_entropy_with_logits(
            logits, targets.expand_as(logits), reduction="none"
        )
        if self.training:
            self._update_running_means(torch.cat([targets, tag_losses.detach()], dim=1).mean(dim=0))
        background_loss = torch.stack(background_losses).sum(dim=2).mean()
        return dict(
            loss_tags=tag_losses.sum(dim=2).mean(),
            loss_background=self.background_weight * background_loss,
        )

    def predict_tag_probabilities(self, logits: Tensor) -> Tensor:
        """Pool class maps into image-level probabilities.

        Args:
            logits: (N, K, h, w) results of `forward`, without padding.

        Returns:
            (N, C) probabilities.
        """
        r = (self.compute_classifier_weights() * self.r).sum(dim=0)
        return torch.stack([weighted_lse_pool(maps[1:], -maps[0], r) for maps in logits]).sigmoid()

    def compute_classifier_weights(self) -> Tensor:
        """Return the (M, C) weights of the classifiers, which sum to 1 for each class."""
        rates = self.running_means[0].clamp(_MIN_TAG_RATE, 1 - _MIN_TAG_RATE)
        entropies = torch.special.entr(rates) + torch.special.entr(1 - rates)
        weights = (1 - self.running_means[1:] / entropies).clamp(min=_MIN_SKILL).square()
        return weights / weights.sum(dim=0)

    def _classify_locations(self, inputs: Sequence[Tensor]) -> Tensor:
        """Return the (N, M, C, h, w) outputs of the classifiers, before the initial logit."""
        outputs = [
            inputs[index].permute(0, 2, 3, 1) @ weight + bias
            for index, weight, bias in zip(self.in_index, self.weight, self.bias)
        ]
        return torch.stack(outputs, dim=1).permute(0, 1, 4, 2, 3).float()

    def _update_running_means(self, values: Tensor) -> None:
        """Average (M + 1, C) `values` over ranks and steps. Step t has a weight of about t^2."""
        all_reduce(values, "mean")
        self.step_count += 1
        self.running_means.lerp_(values, 3 / (self.step_count + 2))
