"""A patch that lets class-aware sampling read through mmengine's dataset wrappers."""

from mmengine.dataset import ConcatDataset, RepeatDataset


def patch_dataset_wrappers() -> None:
    """Add `get_cat_ids` to `ConcatDataset` and `RepeatDataset`.

    `ClassBalancedDataset` and `ClassAwareSampler` call it, and fail on these wrappers without it.
    """
    ConcatDataset.get_cat_ids = _get_concatenated_cat_ids
    RepeatDataset.get_cat_ids = _get_repeated_cat_ids


def _get_concatenated_cat_ids(self: ConcatDataset, idx: int) -> list[int]:
    dataset_index, sample_index = self._get_ori_dataset_idx(idx)
    return self.datasets[dataset_index].get_cat_ids(sample_index)


def _get_repeated_cat_ids(self: RepeatDataset, idx: int) -> list[int]:
    return self.dataset.get_cat_ids(self._get_ori_dataset_idx(idx))
