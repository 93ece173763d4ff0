"""Readers that convert datasets on disk to records. They import no OpenMMLab package."""

from mmwsl.readers.class_names import collect_class_names
from mmwsl.readers.coco import read_coco
from mmwsl.readers.image_dataset import read_dataset
from mmwsl.readers.tagged_dataset import read_tagged
from mmwsl.readers.voc import read_voc

__all__ = ["collect_class_names", "read_coco", "read_dataset", "read_tagged", "read_voc"]
