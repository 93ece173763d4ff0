"""A frozen vision transformer that also outputs a class-agnostic foreground prior."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from mmengine.registry import MODELS
from safetensors import safe_open
from timm.models import VisionTransformer
from torch import Tensor, nn

from mmwsl.models.backbones.frozen_timm_backbone import FrozenTimmTrunk
from mmwsl.ops.foreground_prior import compute_class_token_attention
from mmwsl.ops.tiling import TILE_OVERLAP, TILE_SIDE, apply_in_tiles
from mmwsl.utils.constants import SHIPPED_DIRECTORY
from mmwsl.utils.errors import InputError

PRIOR_PATH = SHIPPED_DIRECTORY / "priors/foreground.safetensors"
_MIN_ATTENTION = 1e-4


@MODELS.register_module()
class ForegroundViT(FrozenTimmTrunk):
    """A frozen vision transformer whose last output is a map of foreground logits.

    The logits add two cues. The attention of the class token finds what stands out in any domain.
    A linear layer that was learned from the tags of VOC finds the whole extent of objects in
    photographs, and is nearly constant elsewhere.

    A large image is processed in overlapping tiles, so the cost is linear in its area.

    Args:
        model_name: The name of a `VisionTransformer` with a class token in timm.
        out_indices: The blocks whose outputs are returned. The last one provides the attention.
        learned_prior: Whether to add the shipped linear layer, which fits one block of one model.
            Set it to False for any other backbone.
        attention_weight: The factor of the log of the attention, whose mean is 1.
        **kwargs: The other arguments of `FrozenTimmTrunk`: `weights`, `model_args` and `cache_gb`.
    """

    prior_weight: Tensor
    prior_bias: Tensor

    def __init__(
        self,
        model_name: str,
        out_indices: Sequence[int] = (-1,),
        learned_prior: bool = True,
        attention_weight: float = 0.75,
        **kwargs: Any,
    ) -> None:
        super().__init__(model_name, out_indices, **kwargs)
        network = self.trunk.model
        if not isinstance(network, VisionTransformer) or network.cls_token is None:
            raise InputError(
                f"ForegroundViT needs a vision transformer with a class token, not {model_name}. "
                "For other backbones, inherit from fast_vit-s_no-prior_voc07.py"
            )
        self.attention_weight = attention_weight
        self._cache_key_prefix += ["attention", TILE_SIDE, TILE_OVERLAP]
        self._output_count += 1
        self._prior_index = 0
        self._projections: list[Tensor] = []
        self.trunk.model.blocks[-1].attn.qkv.register_forward_hook(self._store_projection)
        # As buffers, so that a run keeps the prior that it was trained with.
        self.register_buffer("prior_weight", torch.zeros(network.embed_dim))
        self.register_buffer("prior_bias", torch.zeros(1))
        if learned_prior:
            self._load_prior(list(out_indices))

    @torch.no_grad()
    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        """Extract feature maps, or read them from the cache, and compute the prior.

        Args:
            images: (N, 3, H, W) normalized images.

        Returns:
            One (N, D, h, w) feature map per entry of `out_indices`, and then (N, 1, h, w)
                foreground logits.
        """
        *feature_maps, attention = super().forward(images)
        linear = feature_maps[self._prior_index].permute(0, 2, 3, 1) @ self.prior_weight
        log_attention = attention.clamp(min=_MIN_ATTENTION).log()
        prior_logits = linear[:, None] + self.prior_bias + self.attention_weight * log_attention
        return *feature_maps, prior_logits

    def _load_prior(self, out_indices: list[int], path: Path = PRIOR_PATH) -> None:
        """Read the shipped linear layer, after checking that it was learned on this backbone."""
        with safe_open(path, "pt") as file:
            model_name, block = file.metadata()["model_name"], int(file.metadata()["block"])
            if model_name != self.model_name or block not in out_indices:
                raise InputError(
                    f"the learned foreground prior reads block {block} of {model_name}, but the "
                    f"backbone is {self.model_name} with out_indices={out_indices}. Set "
                    "model.backbone.learned_prior=False to use the attention alone"
                )
            self._prior_index = out_indices.index(block)
            self.prior_weight, self.prior_bias = file.get_tensor("weight"), file.get_tensor("bias")

    def _store_projection(self, layer: nn.Module, inputs: Any, output: Tensor) -> None:
        """Keep the last block's queries, keys and values, which timm does not return."""
        self._projections = [output]

    def _run_network(self, images: Tensor) -> list[Tensor]:
        """Return the (N, D, h, w) feature maps and the (N, 1, h, w) attention, tile by tile."""
        network = self.trunk.model
        stride = network.patch_embed.patch_size[0]

        def run_tile(*slices: slice) -> Tensor:
            rows, columns = (slice(axis.start * stride, axis.stop * stride) for axis in slices)
            return self._run_tile(images[:, :, rows, columns])

        outputs = apply_in_tiles(run_tile, [-(-side // stride) for side in images.shape[2:]])
        return list(outputs.split(network.embed_dim, dim=1))

    def _run_tile(self, images: Tensor) -> Tensor:
        """Return the feature maps and the attention of one tile, concatenated along channels."""
        network = self.trunk.model
        layer = network.blocks[-1].attn
        feature_maps = super()._run_network(images)
        queries, keys, _ = self._projections.pop().unflatten(2, (3, layer.num_heads, -1)).unbind(2)
        attention = compute_class_token_attention(
            layer.q_norm(queries[:, 0]), layer.k_norm(keys[:, network.num_prefix_tokens :])
        )
        return torch.cat([*feature_maps, attention.view_as(feature_maps[0][:, :1])], dim=1)
