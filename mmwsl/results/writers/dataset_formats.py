"""The file layout of each export format. Each format is a subclass of `BaseWriter`."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Literal
from xml.etree import ElementTree

import yaml
from PIL import Image

from mmwsl.images.levels import Levels
from mmwsl.results.writers.coco import write_coco
from mmwsl.results.writers.file_names import UniqueStemAllocator
from mmwsl.results.writers.image_copies import JPEG_FORMATS, copy_image
from mmwsl.results.writers.masks import MAX_8_BIT_CLASSES, format_class_list, save_mask
from mmwsl.structures.prediction import Prediction
from mmwsl.structures.prediction_filters import list_detections
from mmwsl.utils.errors import InputError
from mmwsl.utils.output_directory import OutputDirectory
from mmwsl.utils.text import collapse_to_one_line

PROVENANCE = "Model-labelled by mmwsl from image tags. No person drew or checked these labels."


class BaseWriter(ABC):
    """Writes an export one image at a time, and then the files that cover all images.

    Args:
        directory: The directory in which to stage the files.
        classes: The class names.

    Attributes:
        required_output: The model output that the format cannot be written without.
        layout_description: A description of the files, for the export's `README.txt`.
    """

    required_output: Literal["boxes", "masks"]
    layout_description: str

    def __init__(self, directory: OutputDirectory, classes: Sequence[str]) -> None:
        self.directory = directory
        self.classes = classes

    @abstractmethod
    def add_sample(self, stem: str, image_path: Path, prediction: Prediction) -> None:
        """Add one image and its labels to the export.

        Args:
            stem: A unique file name without a directory or a suffix.
            image_path: The source image.
            prediction: The boxes and the mask to write as labels.
        """

    @abstractmethod
    def write_summary_files(self) -> None:
        """Write the files that cover all images, after the last call of `add_sample`."""

    def _write_image(
        self, stem: str, image_path: Path, levels: Levels, allow_png: bool = False
    ) -> str:
        """Write a JPEG, or a PNG if allowed and the source is not a JPEG. Return the base name."""
        with Image.open(image_path) as image:
            use_png = allow_png and image.format not in JPEG_FORMATS
        path = self.directory.prepare_path(f"{stem}.png" if use_png else f"{stem}.jpg")
        copy_image(image_path, path, levels)
        return path.name

    def _write_mask(self, stem: str, prediction: Prediction) -> None:
        if prediction.mask is not None:
            path = self.directory.prepare_path(f"{stem}.png")
            save_mask(path, prediction.mask, len(self.classes))

    def _append_text(self, name: str, text: str) -> None:
        with self.directory.prepare_path(name).open("a", encoding="utf-8", newline="") as file:
            file.write(text)


class CocoWriter(BaseWriter):
    """Writes a COCO detection dataset.

    Args:
        directory: The directory in which to stage the files.
        classes: The class names.
    """

    required_output = "boxes"
    layout_description = "annotations.json has the boxes of images/, in COCO's format."

    def __init__(self, directory: OutputDirectory, classes: Sequence[str]) -> None:
        super().__init__(directory, classes)
        self._images: list[tuple[str, Prediction]] = []

    def add_sample(self, stem: str, image_path: Path, prediction: Prediction) -> None:
        """Write the image to `images/`, and buffer its boxes.

        Args:
            stem: A unique file name without a directory or a suffix.
            image_path: The source image.
            prediction: The boxes to write as labels.
        """
        file_name = self._write_image(
            f"images/{stem}", image_path, prediction.levels, allow_png=True
        )
        self._images.append((file_name, prediction))

    def write_summary_files(self) -> None:
        """Write `annotations.json`."""
        path = self.directory.prepare_path("annotations.json")
        write_coco(path, self._images, self.classes, PROVENANCE)


class VocWriter(BaseWriter):
    """Writes a PASCAL VOC dataset, with segmentation masks if the model predicts them."""

    required_output = "boxes"
    layout_description = "PASCAL VOC's layout, with one split: train."

    def add_sample(self, stem: str, image_path: Path, prediction: Prediction) -> None:
        """Write the image, its XML annotation and its mask, and add it to the `train` split.

        Args:
            stem: A unique file name without a directory or a suffix.
            image_path: The source image.
            prediction: The boxes and the optional mask to write as labels.
        """
        width, height = prediction.size
        file_name = self._write_image(f"JPEGImages/{stem}", image_path, prediction.levels)
        root = _build_xml_element(
            "annotation",
            filename=file_name,
            source=dict(annotation=PROVENANCE),
            size=dict(width=width, height=height, depth=3),
            segmented=int(prediction.mask is not None),
        )
        for label, _, box in list_detections(prediction):
            # VOC's XML has one-based pixel indices with inclusive maxima.
            x1, y1, x2, y2 = (math.floor(coordinate + 0.5) for coordinate in box)
            x1, y1 = min(x1 + 1, width), min(y1 + 1, height)
            corners = dict(xmin=x1, ymin=y1, xmax=max(x1, x2), ymax=max(y1, y2))
            fields = dict(pose="Unspecified", truncated=0, difficult=0, bndbox=corners)
            root.append(_build_xml_element("object", name=self.classes[label], **fields))
        ElementTree.indent(root)
        xml = ElementTree.tostring(root, "unicode")
        self.directory.write_text(f"Annotations/{stem}.xml", f"{xml}\n")
        self._append_text("ImageSets/Main/train.txt", f"{stem}\n")
        if prediction.mask is not None:
            self._write_mask(f"SegmentationClass/{stem}", prediction)
            self._append_text("ImageSets/Segmentation/train.txt", f"{stem}\n")

    def write_summary_files(self) -> None:
        """Write `classes.txt`."""
        self.directory.write_text("classes.txt", format_class_list(self.classes))


class YoloWriter(BaseWriter):
    """Writes a YOLO detection dataset."""

    required_output = "boxes"
    layout_description = (
        "data.yaml describes images/ and labels/ for YOLO. Its val is the training set."
    )

    def add_sample(self, stem: str, image_path: Path, prediction: Prediction) -> None:
        """Write the image, and a label file of normalized (center x, center y, w, h) boxes.

        Args:
            stem: A unique file name without a directory or a suffix.
            image_path: The source image.
            prediction: The boxes to write as labels.
        """
        self._write_image(f"images/train/{stem}", image_path, prediction.levels, allow_png=True)
        width, height = prediction.size
        lines = (
            f"{label} {(x1 + x2) / 2 / width:.6f} {(y1 + y2) / 2 / height:.6f} "
            f"{(x2 - x1) / width:.6f} {(y2 - y1) / height:.6f}\n"
            for label, _, (x1, y1, x2, y2) in list_detections(prediction)
        )
        self.directory.write_text(f"labels/train/{stem}.txt", "".join(lines))

    def write_summary_files(self) -> None:
        """Write `data.yaml`."""
        names = dict(enumerate(map(str, self.classes)))
        config = dict(train="images/train", val="images/train", names=names)
        text = yaml.safe_dump(config, allow_unicode=True, sort_keys=False)
        self.directory.write_text("data.yaml", f"# {PROVENANCE}\n{text}")


class MmsegWriter(BaseWriter):
    """Writes a segmentation dataset in the layout of mmseg's `BaseSegDataset`."""

    required_output = "masks"
    layout_description = (
        "ann_dir/ has the masks of img_dir/. Line n of classes.txt, from 0, names the value n."
    )

    def add_sample(self, stem: str, image_path: Path, prediction: Prediction) -> None:
        """Write the image to `img_dir/train/` and its mask to `ann_dir/train/`.

        Args:
            stem: A unique file name without a directory or a suffix.
            image_path: The source image.
            prediction: The mask to write as the label.

        Raises:
            InputError: If the classes do not fit in an 8-bit mask.
        """
        if len(self.classes) > MAX_8_BIT_CLASSES:
            raise InputError(
                f"the mmseg format supports up to {MAX_8_BIT_CLASSES} classes, "
                f"but this run has {len(self.classes)}"
            )
        self._write_image(f"img_dir/train/{stem}", image_path, prediction.levels)
        self._write_mask(f"ann_dir/train/{stem}", prediction)

    def write_summary_files(self) -> None:
        """Write `classes.txt`."""
        self.directory.write_text("classes.txt", format_class_list(self.classes))


class VocServerWriter(BaseWriter):
    """Writes a submission to the PASCAL VOC evaluation server.

    The files are for competitions 4 (detection) and 6 (segmentation). These allow external
    training data, which a pretrained backbone uses.

    Args:
        directory: The directory in which to stage the files.
        classes: The class names.
        year: The year of the challenge.
        split: The split, such as `test`. The two tasks have different image lists, so a split
            under `Segmentation/` writes only masks and any other writes only boxes.
    """

    layout_description = (
        "For the PASCAL VOC evaluation server. Upload: tar -czf results.tar.gz results"
    )

    def __init__(
        self, directory: OutputDirectory, classes: Sequence[str], year: int, split: str
    ) -> None:
        super().__init__(directory, classes)
        self.required_output = "masks" if split.startswith("Segmentation/") else "boxes"
        dataset_name = UniqueStemAllocator(flat=True)(f"VOC{year}")
        split_name = UniqueStemAllocator(flat=True)(Path(split).stem)  # Segmentation/test -> test
        class_stems = map(UniqueStemAllocator(flat=True), classes)
        root = f"results/{dataset_name}"
        self._box_files = [f"{root}/Main/comp4_det_{split_name}_{stem}.txt" for stem in class_stems]
        self._per_class_lines: list[list[str]] = [[] for _ in classes]
        self._mask_directory = f"{root}/Segmentation/comp6_{split_name}_cls"

    def add_sample(self, stem: str, image_path: Path, prediction: Prediction) -> None:
        """Write the image's mask, or buffer its boxes.

        Args:
            stem: The VOC image ID.
            image_path: Unused, because a submission contains no images.
            prediction: The boxes or the mask to submit.
        """
        if self.required_output == "masks":
            self._write_mask(f"{self._mask_directory}/{stem}", prediction)
        else:
            for label, score, (x1, y1, x2, y2) in list_detections(prediction):
                corners = f"{x1 + 1:.1f} {y1 + 1:.1f} {x2:.1f} {y2:.1f}"
                self._per_class_lines[label].append(f"{stem} {score:.7g} {corners}\n")

    def write_summary_files(self) -> None:
        """Write one file of boxes per class, for a detection submission."""
        if self.required_output == "boxes":
            for name, lines in zip(self._box_files, self._per_class_lines):
                self.directory.write_text(name, "".join(lines))


def _build_xml_element(tag: str, /, **children: object) -> ElementTree.Element:
    """Build an element with one child per keyword. A dict value becomes a nested element."""
    element = ElementTree.Element(tag)
    for name, value in children.items():
        if isinstance(value, dict):
            element.append(_build_xml_element(name, **value))
        else:
            ElementTree.SubElement(element, name).text = collapse_to_one_line(str(value))
    return element
