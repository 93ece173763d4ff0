"""The registered tag datasets, one per annotation format."""

from pathlib import Path
from typing import Any

from mmengine.registry import DATASETS

from mmwsl.datasets.base import BaseTagDataset
from mmwsl.readers import read_tagged
from mmwsl.readers.class_directories import read_class_directories
from mmwsl.readers.class_names import unify_class_names
from mmwsl.readers.coco import read_coco_with_classes
from mmwsl.readers.options import select_reader_options
from mmwsl.readers.voc import VOC_CLASSES, find_voc_directory, read_voc
from mmwsl.structures.record import Record
from mmwsl.utils.errors import InputError
from mmwsl.utils.text import format_items


@DATASETS.register_module()
class VOCTagDataset(BaseTagDataset):
    """Tags from PASCAL VOC's XML annotations. The classes default to VOC's 20.

    Args:
        data_root: `VOCdevkit`, or the directory that contains `JPEGImages`.
        split: A list under `ImageSets`, such as 'Segmentation/val'. A bare name is in `Main`.
        year: Selects `VOC<year>` under `VOCdevkit`.
        allow_unlabeled: Whether a split with XML files for only some images is read as unlabeled.
        **kwargs: Passed to `BaseTagDataset`.
    """

    METAINFO = dict(classes=VOC_CLASSES)  # noqa: RUF012

    def __init__(
        self,
        data_root: str,
        split: str,
        year: int = 2007,
        allow_unlabeled: bool = False,
        **kwargs: Any,
    ) -> None:
        root = Path(data_root)
        self.directory = root if (root / "JPEGImages").is_dir() else root / f"VOC{year}"
        self.split = split
        self.allow_unlabeled = allow_unlabeled
        self.mask_directory = self.directory / "SegmentationClass"
        super().__init__(data_root=str(data_root), **kwargs)

    def read_records(self) -> list[Record]:
        """Read the split's annotations.

        Returns:
            One record per image.

        Raises:
            InputError: If the VOC directory does not exist.
        """
        if not self.directory.is_dir():
            raise InputError(
                f"the VOC directory {self.directory} does not exist. Set `data_root`, or download "
                "VOC with tools/get_voc.py"
            )
        return read_voc(self.directory, self.split, allow_unlabeled=self.allow_unlabeled)


@DATASETS.register_module()
class FolderTagDataset(BaseTagDataset):
    """Tags from one directory per class under `data_root`.

    A directory named `background` contains the negatives. The arguments are those of
    `BaseTagDataset`.
    """

    def read_records(self) -> list[Record]:
        """List the images in the class directories.

        Returns:
            One record per image.
        """
        return read_class_directories(self.data_root)


@DATASETS.register_module()
class COCOTagDataset(BaseTagDataset):
    """Tags from a COCO annotation file, whose boxes are optional.

    Args:
        data_root: The directory that contains `annotations` and the image directories.
        split: Selects `annotations/instances_<split>.json`.
        **kwargs: Passed to `BaseTagDataset`.
    """

    def __init__(self, data_root: str, split: str, **kwargs: Any) -> None:
        self.annotation_path = Path(data_root, f"annotations/instances_{split}.json")
        super().__init__(data_root=str(data_root), **kwargs)

    def read_records(self) -> list[Record]:
        """Read the annotation file. Its categories are the default classes.

        Returns:
            One record per image.
        """
        records, classes = read_coco_with_classes(self.annotation_path)
        self._metainfo.setdefault("classes", tuple(classes))
        self._metainfo["ann_file"] = str(self.annotation_path)
        return records


@DATASETS.register_module()
class TaggedDataset(BaseTagDataset):
    """Tags from any dataset that `mmwsl fit` accepts. See `mmwsl.readers.read_tagged`.

    Args:
        data_root: A dataset directory, or a label file in or near the directory of its images.
        tags: The label file for the images of `data_root`, instead of the one that is found there.
        split: The split to read.
        images: The image directory of a label file.
        **kwargs: The parameters of `mmwsl.readers.options.ReaderOptions`, such as `encoding`. The
            others are passed to `BaseTagDataset`.
    """

    def __init__(
        self,
        data_root: str | Path,
        tags: str | Path | None = None,
        split: str | None = None,
        images: str | Path | None = None,
        **kwargs: Any,
    ) -> None:
        self._reader_args = data_root, tags, split, images
        self._reader_options = select_reader_options(kwargs)
        kwargs = {key: value for key, value in kwargs.items() if key not in self._reader_options}
        if voc_directory := find_voc_directory(Path(data_root)):
            self.mask_directory = voc_directory / "SegmentationClass"
        super().__init__(data_root=str(data_root), **kwargs)

    def read_records(self) -> list[Record]:
        """Read the dataset, and check that its image files exist.

        Returns:
            One record per image.

        Raises:
            InputError: If an image file is missing.
        """
        records = read_tagged(*self._reader_args, **self._reader_options)
        if missing_paths := [record.path for record in records if not record.path.is_file()]:
            raise InputError(
                f"{len(missing_paths)} images of {self.data_root} are missing: "
                f"{format_items(missing_paths)}"
            )
        return unify_class_names(records, self._metainfo.get("classes") or ())
