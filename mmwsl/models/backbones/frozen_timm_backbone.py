"""Frozen timm backbones whose feature maps are cached on disk."""

import io
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import xxhash
from mmengine.registry import MODELS
from torch import Tensor, nn

from mmwsl.utils.disk_cache import DiskCache
from mmwsl.utils.errors import InputError
from mmwsl.utils.hashing import hash_array
from mmwsl.utils.timm_models import PRETRAINED, build_feature_extractor, create_timm_model


@MODELS.register_module()
class FrozenTimmTrunk(nn.Module):
    """A pretrained timm model as a frozen backbone, with its feature maps cached on disk.

    Checkpoints store a fingerprint of the weights instead of the weights. Features are rounded to
    half precision, so that results are the same with a cold cache, a warm cache and no cache.

    Args:
        model_name: The name of the model in timm, such as 'resnet50.tv_in1k'.
        out_indices: The stages, or the blocks of a transformer, whose outputs are returned.
        weights: 'pretrained' to download the weights of `model_name`, or the path of a weight file.
        model_args: Passed to `timm.create_model`, such as `output_stride`.
        cache_gb: The size limit of the feature cache in GB; 0 disables the cache. Entries are keyed
            by the model and the input tensor, so the cache helps only if the pipeline produces few
            distinct views per image.
    """

    fingerprint: Tensor

    def __init__(
        self,
        model_name: str,
        out_indices: Sequence[int] = (-1,),
        weights: str = PRETRAINED,
        model_args: dict[str, Any] | None = None,
        cache_gb: float = 0,
    ) -> None:
        super().__init__()
        self.model_name = model_name
        network = create_timm_model(model_name, weights, **(model_args or {}))
        self.trunk = build_feature_extractor(network, out_indices).requires_grad_(False).eval()
        digest = xxhash.xxh3_128(repr(sorted((model_args or {}).items())).encode())
        for tensor in self.trunk.state_dict().values():
            digest.update(hash_array(tensor.numpy()).encode())
        self.register_buffer("fingerprint", torch.tensor(list(digest.digest()), dtype=torch.uint8))
        self._cache_key_prefix: list[object] = [model_name, list(out_indices), digest.hexdigest()]
        self._output_count = len(out_indices)
        self._cache = DiskCache("features", cache_gb) if cache_gb else None
        self._register_state_dict_hook(_remove_frozen_weights)

    def train(self, mode: bool = True) -> "FrozenTimmTrunk":
        """Keep the timm model in evaluation mode.

        Args:
            mode: True has no effect; False sets evaluation mode.

        Returns:
            This module.
        """
        return self if mode else super().train(False)

    @torch.no_grad()
    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        """Extract feature maps, or read them from the cache.

        Args:
            images: (N, 3, H, W) normalized images.

        Returns:
            One float32 (N, D, h, w) feature map per entry of `out_indices`, without gradients.
        """
        if self._cache is None or torch.jit.is_tracing():  # A FLOP count must see the model.
            feature_maps = [level.float() for level in self._compute_features(images)]
        else:
            per_image_maps = [self._fetch_features(self._cache, image) for image in images.split(1)]
            feature_maps = [torch.cat(level) for level in zip(*per_image_maps)]
        return tuple(level.permute(0, 3, 1, 2) for level in feature_maps)

    def _compute_features(self, images: Tensor) -> list[Tensor]:
        """Run the model and return channels-last (N, h, w, D) feature maps in half precision."""
        max_value = torch.finfo(torch.half).max
        return [
            level.permute(0, 2, 3, 1).float().clamp(-max_value, max_value).half()
            for level in self._run_network(images)
        ]

    def _run_network(self, images: Tensor) -> list[Tensor]:
        """Return the (N, D, h, w) maps to be cached."""
        return self.trunk(images.contiguous(memory_format=torch.channels_last))

    def _fetch_features(self, cache: DiskCache, image: Tensor) -> list[Tensor]:
        """Return the (1, h, w, D) feature maps of one image, computing them on a cache miss."""

        def serialize_features() -> bytes:
            buffer = io.BytesIO()
            for level in self._compute_features(image):
                np.save(buffer, level.contiguous().cpu().numpy())
            return buffer.getvalue()

        # The dtype of a matrix product reveals autocast on any device and any version of torch.
        precision = str((image.new_ones(1, 1) @ image.new_ones(1, 1)).dtype)
        key = [*self._cache_key_prefix, precision, hash_array(image.cpu().numpy())]
        buffer = io.BytesIO(cache.get_or_compute(key, serialize_features))
        feature_maps = [torch.from_numpy(np.load(buffer)) for _ in range(self._output_count)]
        return [level.to(image.device).float() for level in feature_maps]

    def _load_from_state_dict(self, state_dict: dict, prefix: str, *args: Any) -> None:
        """Verify the fingerprint, and add the frozen weights that checkpoints omit."""
        fingerprint = state_dict.get(f"{prefix}fingerprint")
        if fingerprint is not None and not torch.equal(fingerprint.cpu(), self.fingerprint.cpu()):
            raise InputError(
                f"the checkpoint was trained on another backbone than this {self.model_name}: "
                "the weights or model_args differ"
            )
        state_dict.update(self.trunk.state_dict(prefix=f"{prefix}trunk."))
        super()._load_from_state_dict(state_dict, prefix, *args)


@MODELS.register_module()
class FrozenTimmTrunks(nn.ModuleList):
    """Several `FrozenTimmTrunk` backbones that are applied to the same images.

    Args:
        trunks: The keyword arguments of each `FrozenTimmTrunk`, except `cache_gb`.
        cache_gb: The size limit in GB of the feature cache, which is common to all the backbones;
            0 disables the cache.
    """

    def __init__(self, trunks: Sequence[dict[str, Any]], cache_gb: float = 0) -> None:
        super().__init__(FrozenTimmTrunk(**arguments, cache_gb=cache_gb) for arguments in trunks)

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        """Extract the feature maps of every backbone.

        Args:
            images: (N, 3, H, W) normalized images.

        Returns:
            The (N, D, h, w) feature maps of the first backbone, then those of the second, etc.
        """
        return tuple(level for backbone in self for level in backbone(images))


def _remove_frozen_weights(
    module: nn.Module, state_dict: dict, prefix: str, metadata: dict
) -> None:
    """Delete the timm model's tensors from a `FrozenTimmTrunk`'s state_dict."""
    for key in [key for key in state_dict if key.startswith(f"{prefix}trunk.")]:
        del state_dict[key]
