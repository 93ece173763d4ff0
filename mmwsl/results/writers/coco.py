"""Writing of boxes in the COCO JSON format."""

import json
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from mmwsl.structures.prediction import Prediction
from mmwsl.structures.prediction_filters import list_detections


def write_coco(
    path: Path, images: Sequence[tuple[str, Prediction]], classes: Sequence[str], description: str
) -> None:
    """Write predicted boxes as a COCO annotation file, with a `score` in each annotation.

    Image, category and annotation IDs start at 1.

    Args:
        path: The JSON file to write.
        images: The file name and the prediction of each image.
        classes: The category names, in label order.
        description: The value of `info.description`.
    """
    sections: dict[str, Iterable[dict]] = dict(
        licenses=[],
        categories=(
            dict(id=category_id, name=name) for category_id, name in enumerate(classes, start=1)
        ),
        images=_iter_images(images),
        annotations=(
            dict(id=annotation_id, **annotation)
            for annotation_id, annotation in enumerate(_iter_annotations(images), start=1)
        ),
    )
    # Rows are streamed, because a large batch has millions of boxes.
    with path.open("w", encoding="ascii") as file:
        file.write(f'{{"info": {json.dumps(dict(description=description))}')
        for section, rows in sections.items():
            file.write(f',\n"{section}": [')
            for index, row in enumerate(rows):
                separator = "," if index else ""
                file.write(f"{separator}\n{json.dumps(row)}")
            file.write("]")
        file.write("}\n")


def _iter_images(images: Sequence[tuple[str, Prediction]]) -> Iterator[dict]:
    for image_id, (file_name, prediction) in enumerate(images, start=1):
        width, height = prediction.size
        yield dict(id=image_id, file_name=file_name, width=int(width), height=int(height))


def _iter_annotations(images: Sequence[tuple[str, Prediction]]) -> Iterator[dict]:
    for image_id, (_, prediction) in enumerate(images, start=1):
        for label, score, (x1, y1, x2, y2) in list_detections(prediction):
            x, y = round(x1, 2), round(y1, 2)
            width, height = round(x2 - x, 2), round(y2 - y, 2)
            yield dict(
                image_id=image_id,
                category_id=label + 1,
                bbox=[x, y, width, height],
                area=round(width * height, 2),
                iscrowd=0,
                # Rounding to significant digits preserves the order of very small scores.
                score=float(f"{score:.7g}"),
            )
