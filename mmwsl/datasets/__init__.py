"""Datasets of image-level tags, and their pipeline transforms."""

from mmwsl.datasets.base import BaseTagDataset
from mmwsl.datasets.tag_datasets import (
    COCOTagDataset,
    FolderTagDataset,
    TaggedDataset,
    VOCTagDataset,
)
from mmwsl.datasets.transforms.geometric import ResizeToGrid
from mmwsl.datasets.transforms.loading import KeepOriginal, LoadPhoto, ProposalLoader

__all__ = [
    "BaseTagDataset",
    "COCOTagDataset",
    "FolderTagDataset",
    "KeepOriginal",
    "LoadPhoto",
    "ProposalLoader",
    "ResizeToGrid",
    "TaggedDataset",
    "VOCTagDataset",
]
