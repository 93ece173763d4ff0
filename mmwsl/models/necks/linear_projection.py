"""A neck that projects feature maps of equal size to one map with few channels."""

from collections.abc import Sequence

import torch
from mmengine.registry import MODELS
from torch import Tensor, nn

from mmwsl.utils.errors import InputError


@MODELS.register_module()
class Project(nn.Module):
    """A linear layer and a GELU, applied at each location of concatenated feature maps.

    Args:
        in_channels: The number of channels of each selected feature map.
        out_channels: The number of channels of the output.
        in_index: The indices of the selected feature maps. None selects all.
    """

    def __init__(
        self, in_channels: Sequence[int], out_channels: int, in_index: Sequence[int] | None = None
    ) -> None:
        super().__init__()
        self.in_channels = list(in_channels)
        self.in_index = in_index
        self.linear = nn.Linear(sum(in_channels), out_channels)

    def forward(self, maps: Sequence[Tensor]) -> tuple[Tensor]:
        """Concatenate the channels of the selected feature maps, and project them.

        Args:
            maps: (N, D, h, w) feature maps. The selected ones must have the same h and w.

        Returns:
            A tuple of one (N, out_channels, h, w) feature map.

        Raises:
            InputError: If the selected maps differ in size.
        """
        selected = [maps[index] for index in self.in_index] if self.in_index else maps
        if any(level.shape[2:] != selected[0].shape[2:] for level in selected):
            raise InputError(
                "Project concatenates feature maps of one size, but got "
                f"{[tuple(level.shape[2:]) for level in selected]}. Select maps of one stride with "
                "in_index or the backbone's out_indices"
            )
        features = torch.cat([level.permute(0, 2, 3, 1) for level in selected], dim=3)
        return (nn.functional.gelu(self.linear(features)).permute(0, 3, 1, 2),)
