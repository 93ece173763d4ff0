"""RoI extractors for mmdet: average pooling into a grid, and spatial pyramid pooling (SPP).

Shapes: N images, R regions, D channels. An RoI is a row (image index, x1, y1, x2, y2) in pixels.
"""

from collections.abc import Sequence

import torch
from mmdet.registry import MODELS
from torch import Tensor, nn

from mmwsl.ops.grid_pool import pool_region_grids
from mmwsl.ops.spp import deduplicate_rois, pool_spatial_pyramid
from mmwsl.utils.errors import InputError


@MODELS.register_module()
class GridRoIExtractor(nn.Module):
    """An RoI extractor that average-pools each region and its context into a square grid.

    Args:
        stride: The stride of the feature map, in pixels.
        bins: The side of the grid, in bins.
        context: The margin on each side of a region, as a fraction of its width or height. With 6
            bins, 0.25 gives a 4 x 4 grid on the region and a one-bin border around it.
    """

    num_inputs = 1

    def __init__(self, stride: int, bins: int = 6, context: float = 0.25) -> None:
        super().__init__()
        self.stride, self.bins, self.context = stride, bins, context

    def forward(self, feats: Sequence[Tensor], rois: Tensor) -> Tensor:
        """Pool the regions of a batch.

        Args:
            feats: (N, D, h, w) feature maps, of which only the first is used.
            rois: (R, 5) RoIs.

        Returns:
            (R, D, bins, bins) features, in the order of `rois`.
        """
        feature_maps = feats[0].permute(0, 2, 3, 1)
        image_indices, boxes = rois[:, 0], rois[:, 1:] / self.stride
        if len(feature_maps) == 1:
            return self.pool_boxes(feature_maps[0], boxes)
        per_image_features = [
            self.pool_boxes(feature_map, boxes[image_indices == index])
            for index, feature_map in enumerate(feature_maps)
        ]
        return _restore_order(per_image_features, image_indices)

    def pool_boxes(self, feature_map: Tensor, boxes: Tensor) -> Tensor:
        """Pool the regions of one image.

        Args:
            feature_map: A channels-last (h, w, D) feature map.
            boxes: (R, 4) xyxy boxes in feature-map coordinates.

        Returns:
            (R, D, bins, bins) features.
        """
        return pool_region_grids(feature_map, boxes, self.bins, self.context).permute(0, 3, 1, 2)


@MODELS.register_module()
class SPPRoIExtractor(nn.Module):
    """An RoI extractor that max-pools each region into an n x n grid for each n in `levels`.

    Args:
        levels: The sides of the grids, such as [7] or [6, 3, 2, 1].
        featmap_strides: The stride of each feature map, in pixels. With several maps, each region
            is assigned to one by its size.
        finest_scale: As in mmdet, a region is assigned to the first map if the square root of its
            area is less than twice this many pixels.
        offsets: The pixels that are added to a region's top left and bottom right coordinates
            before they are rounded to the feature map, or None to round as torchvision's
            `roi_pool` does. See `mmwsl.ops.spp.pool_spatial_pyramid`.
        out_channels: The expected D, as in mmdet's extractors. None disables the check.
    """

    def __init__(
        self,
        levels: Sequence[int] = (7,),
        featmap_strides: Sequence[int] = (16,),
        finest_scale: float = 56,
        offsets: tuple[float, float] | None = None,
        out_channels: int | None = None,
    ) -> None:
        super().__init__()
        if not levels or min(levels) < 1:
            raise InputError(
                f"SPPRoIExtractor requires grid sides of 1 or more, but got levels={list(levels)}"
            )
        self.levels = tuple(levels)
        self.featmap_strides = tuple(featmap_strides)
        self.finest_scale = finest_scale
        self.offsets = offsets
        self.out_channels = out_channels

    @property
    def num_inputs(self) -> int:
        """The number of feature maps that are pooled."""
        return len(self.featmap_strides)

    def forward(self, feats: Sequence[Tensor], rois: Tensor) -> Tensor:
        """Pool the regions of a batch.

        Args:
            feats: One (N, D, h, w) feature map per entry of `featmap_strides`.
            rois: (R, 5) RoIs.

        Returns:
            (R, D, n, n) features for one level n, or (R, D, B) for several levels with a total of
                B bins.

        Raises:
            InputError: If `feats` does not match `featmap_strides` or `out_channels`.
        """
        if len(feats) < self.num_inputs or self.out_channels not in (None, feats[0].shape[1]):
            raise InputError(
                f"SPPRoIExtractor has featmap_strides={self.featmap_strides} and out_channels="
                f"{self.out_channels}, but got {len(feats)} maps of {feats[0].shape[1]} channels"
            )
        if self.num_inputs == 1:
            pooled = self._pool_feature_map(feats, rois, 0)
        else:
            pooled = self._pool_by_size(feats, rois)
        pooled = pooled.transpose(1, 2)
        return pooled.unflatten(2, self.levels * 2) if len(self.levels) == 1 else pooled

    def deduplicate_rois(
        self, feats: Sequence[Tensor], rois: Tensor
    ) -> tuple[Tensor, Tensor | None]:
        """Keep one of each group of RoIs that round to the same feature-map window.

        Args:
            feats: (N, D, h, w) feature maps.
            rois: (R, 5) RoIs.

        Returns:
            The (U, 5) unique RoIs, and the (R,) index of each RoI among them. With several feature
                maps, or on a device other than the CPU, `rois` itself and None.
        """
        if self.num_inputs > 1 or not rois.is_cpu:  # on a GPU, finding U would synchronize
            return rois, None
        return deduplicate_rois(rois, self.featmap_strides[0], self.offsets, feats[0].shape[2:])

    def _pool_feature_map(self, feats: Sequence[Tensor], rois: Tensor, index: int) -> Tensor:
        """Pool `rois` from `feats[index]` to (R, B, D) features."""
        return pool_spatial_pyramid(
            feats[index], rois, self.levels, self.featmap_strides[index], self.offsets
        )

    def _pool_by_size(self, feats: Sequence[Tensor], rois: Tensor) -> Tensor:
        """Pool each RoI from the feature map that its size selects, as in FPN."""
        scales = (rois[:, 3:] - rois[:, 1:3]).clamp(min=0).prod(dim=1).sqrt()
        map_indices = (scales / self.finest_scale + 1e-6).log2().floor()
        map_indices = map_indices.clamp(0, self.num_inputs - 1)
        per_map_features = [
            self._pool_feature_map(feats, rois[map_indices == index], index)
            for index in range(self.num_inputs)
        ]
        return _restore_order(per_map_features, map_indices)


def _restore_order(groups: list[Tensor], group_indices: Tensor) -> Tensor:
    """Concatenate rows that were split by their (R,) `group_indices`, in the original order."""
    return torch.cat(groups)[group_indices.argsort(stable=True).argsort()]
