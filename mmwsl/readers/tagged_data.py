"""The result of reading a tagged dataset."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from mmwsl.structures.record import Record


@dataclass(frozen=True)
class TaggedData:
    """The records of a tagged dataset, with a description of their source.

    Args:
        records: One record per image.
        layout: `table`, `folders` (one directory per class), `voc`, `coco`, `yolo`, `cvat` or
            `label-studio`.
        source: The file or directory that the tags were read from.
        image_directory: The image directory, if every image in it is expected to have a record,
            except those in the directories of other splits.
        declared_classes: The class names that the source declares, including those that are
            tagged on no image.
        split: The name of the split that was read, if the dataset has splits.
    """

    records: list[Record]
    layout: str
    source: Path
    image_directory: Path | None = None
    declared_classes: Sequence[str] = ()
    split: str | None = None

    def describe_source(self) -> str:
        """Describe what was read.

        Returns:
            One line with the image count, the source, the layout and the split.
        """
        split = f", split: {self.split}" if self.split else ""
        return f"Read {len(self.records)} images from {self.source} (layout: {self.layout}{split})"
