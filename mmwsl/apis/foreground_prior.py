"""Extraction of the learned foreground prior from a trained run."""

from pathlib import Path

from safetensors.torch import save

from mmwsl.apis.trained_model import load
from mmwsl.models import FrozenTimmTrunk, MaskSeededDetector
from mmwsl.utils.errors import InputError
from mmwsl.utils.fileio import write_atomically


def write_foreground_prior(run: str | Path, out: Path) -> None:
    """Save a run's foreground layer as a linear function of the backbone's own features.

    Args:
        run: A run of a `MaskSeededDetector` on a `FrozenTimmTrunk`, or "voc".
        out: The safetensors file to create, with `weight` (D,) and `bias` (1,). Its metadata names
            the model and the block.

    Raises:
        InputError: If `out` exists, or the run has another kind of model.
    """
    if out.exists():
        raise InputError(f"{out} already exists")
    model = load(run).model.cpu().requires_grad_(False)
    if not isinstance(model, MaskSeededDetector) or not isinstance(model.backbone, FrozenTimmTrunk):
        raise InputError(f"{run} is not a run of a MaskSeededDetector on a FrozenTimmTrunk")
    masker = model.masks.masker
    if masker.foreground is None:
        raise InputError(f"{run} has no foreground layer; fit with fast_vit-s_no-prior_voc07.py")
    mean, scale = model.neck.maps[masker.in_index].compute_statistics()
    weight = masker.foreground.weight[0] * scale
    tensors = dict(weight=weight, bias=masker.foreground.bias - mean @ weight)
    block = model.backbone.trunk.out_indices[masker.in_index]
    with write_atomically(out) as temp_path:
        temp_path.write_bytes(
            save(tensors, dict(model_name=model.backbone.model_name, block=str(block)))
        )
