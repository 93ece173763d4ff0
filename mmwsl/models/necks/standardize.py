"""A neck that centers and scales the features of a frozen backbone."""

from collections.abc import Sequence

import torch
from mmengine.dist import all_reduce
from mmengine.registry import MODELS
from torch import Tensor, nn

from mmwsl.utils.errors import InputError


@MODELS.register_module()
class Standardize(nn.Module):
    """A normalization that gives each channel a mean of 0, and each map a mean variance of 1.

    The statistics are computed on the first training images and then frozen, so, unlike batch
    normalization, it works with a batch size of 1. Without centering, a head on ReLU features
    encodes the rarity of a class as negative weights, which lower the scores on the object itself.

    Args:
        in_channels: The number of channels of each feature map. A map whose entry is None, such as
            a foreground prior, is passed through unchanged.
        images: The number of training images on which the statistics are computed.
    """

    def __init__(self, in_channels: Sequence[int | None], images: int = 200) -> None:
        super().__init__()
        self.in_channels = list(in_channels)
        self.maps = nn.ModuleList(
            _MapStandardizer(channels, images) if channels else nn.Identity()
            for channels in in_channels
        )

    def forward(self, maps: Sequence[Tensor]) -> tuple[Tensor, ...]:
        """Standardize each feature map. In training mode, update unfrozen statistics first.

        Args:
            maps: One (N, D, h, w) feature map per entry of `in_channels`.

        Returns:
            The standardized feature maps, with the same shapes.

        Raises:
            InputError: If the channels of `maps` differ from `in_channels`.
        """
        channels = [level.shape[1] for level in maps]
        if len(channels) != len(self.in_channels) or any(
            expected not in (None, actual) for expected, actual in zip(self.in_channels, channels)
        ):
            raise InputError(
                f"Standardize has in_channels={self.in_channels}, but the backbone outputs "
                f"{channels} channels"
            )
        return tuple(standardizer(level) for standardizer, level in zip(self.maps, maps))


class _MapStandardizer(nn.Module):
    """The statistics and the standardization of one feature map."""

    # (2 + D,): the image count, then the sums over images of the mean square and the channel means.
    sums: Tensor

    def __init__(self, num_channels: int, max_images: int) -> None:
        super().__init__()
        self.max_images = max_images
        self._step_count = 0
        self.register_buffer("sums", torch.zeros(2 + num_channels))

    def forward(self, features: Tensor) -> Tensor:
        """Standardize (N, D, h, w) `features`."""
        # Reading the image count would synchronize with the device. Each step has at least one
        # image, so the statistics are complete after `max_images` steps.
        if self.training and self._step_count < self.max_images:
            self._step_count += 1
            self._update_sums(features.detach().float())
        mean, scale = self.compute_statistics()
        return torch.addcmul(-mean[:, None, None] * scale, features, scale)

    def compute_statistics(self) -> tuple[Tensor, Tensor]:
        """Return the (D,) channel means, and the scalar inverse of the standard deviation."""
        moments = self.sums / self.sums[0].clamp(min=1)
        mean = moments[2:]
        return mean, (moments[1] - mean.square().mean()).clamp(min=1e-8).rsqrt()

    def _update_sums(self, features: Tensor) -> None:
        """Add the batches of all ranks to `sums`, unless it already counts `max_images`."""
        mean_square = torch.linalg.vector_norm(features).square() / features[0].numel()
        channel_means = features.mean(dim=(2, 3)).sum(dim=0)
        image_count = channel_means.new_full((1,), len(features))
        batch_sums = torch.cat([image_count, mean_square[None], channel_means])
        all_reduce(batch_sums)
        self.sums += batch_sums * (self.sums[0] < self.max_images)
