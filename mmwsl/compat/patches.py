"""The process-wide patches of the OpenMMLab stack, in the order in which they must be applied."""

import pkgutil
from functools import cache
from importlib.util import find_spec
from multiprocessing.pool import ThreadPool
from typing import Any

from mmengine.config import config
from yapf.yapflib.yapf_api import FormatCode

from mmwsl.compat.checkpoint_loader import patch_checkpoint_loader
from mmwsl.compat.dataset_wrappers import patch_dataset_wrappers
from mmwsl.compat.mmcv_ops import patch_mmcv_ops

_format_cache: dict[tuple[str, str], Any] = {}


@cache
def apply_patches() -> None:
    """Adapt the OpenMMLab stack to current Python and torch, to mmcv-lite and to mmwsl's heads.

    Each patch gives its reason in its docstring. After one call has succeeded, further calls do
    nothing.

    Raises:
        ImportError: If mmcv is not installed.
    """
    if find_spec("mmcv") is None:
        raise ImportError("mmwsl needs mmcv. Run: pip install mmcv-lite==2.1.0 'setuptools<81'")
    _patch_config_formatter()
    _patch_find_loader()
    patch_checkpoint_loader()
    patch_mmcv_ops()
    patch_dataset_wrappers()
    # The remaining patches import mmdet and mmseg, which need `mmcv._ext`.
    _patch_eval_map_pool()
    from mmwsl.compat.feature_maps import patch_extract_feat
    from mmwsl.compat.seg_visualizer import patch_seg_visualizer
    from mmwsl.compat.segmentor import patch_encoder_decoder

    patch_extract_feat()
    patch_seg_visualizer()
    patch_encoder_decoder()


def _patch_config_formatter() -> None:
    """Cache yapf's output.

    mmengine formats the config again for each checkpoint, which takes longer than a short epoch.
    """
    config.FormatCode = _format_code_cached


def _format_code_cached(text: str, **options: Any) -> Any:
    """Call yapf's `FormatCode` once for each combination of `text` and `options`."""
    key = text, repr(options)  # `style_config` is a dict, which is not hashable
    if key not in _format_cache:
        _format_cache[key] = FormatCode(text, **options)
    return _format_cache[key]


def _patch_find_loader() -> None:
    """Restore `pkgutil.find_loader`, which Python 3.14 removed.

    mmengine and mmcv call it to detect the compiled ops.
    """
    vars(pkgutil).setdefault("find_loader", _find_loader)


def _find_loader(name: str) -> object:
    spec = find_spec(name)
    return None if spec is None else spec.loader


def _patch_eval_map_pool() -> None:
    """Make mmdet's `eval_map` use threads in place of processes.

    A worker process that is not forked imports mmdet without these patches. That import fails, and
    the evaluation hangs.
    """
    from mmdet.evaluation.functional import mean_ap

    mean_ap.Pool = ThreadPool
