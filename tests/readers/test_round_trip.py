"""Property tests: a random tag set reads back the same from every supported form."""

import csv
import json
import random
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import openpyxl
import pytest
import yaml

from mmwsl.readers import read_dataset
from mmwsl.readers.tagged_dataset import read_tagged_data

CLASS_NAMES = [
    "cat", "dog", "hot dog", "crème", "猫", "NA", "007", "no", "C++", "R&D", "it's", "a<b", "train",
    "label", "date", "🙂",
]  # fmt: skip
STEMS = ["a", "B", "007", "12", "IMG 1", "é", "写真", "x.y", "a,b", "50%", "p_1", "q-1"]


def generate_tags(seed):
    """Return the classes, and the tags by file name. The first image has two, the last none."""
    generator = random.Random(seed)
    classes = generator.sample(CLASS_NAMES, generator.randint(2, 6))
    stems = generator.sample(STEMS, generator.randint(4, len(STEMS)))
    tag_lists = [generator.sample(classes, generator.randint(0, 2)) for _ in stems]
    tag_lists[0], tag_lists[-1] = classes, []
    names = [stem + generator.choice([".jpg", ".png", ".JPG"]) for stem in stems]
    return classes, dict(zip(names, tag_lists))


def write_file(path, text, encoding="utf-8"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding)


def write_images(directory, names):
    for name in names:
        write_file(directory / name, name)


def write_csv(path, rows, encoding="utf-8", **format_options):
    with path.open("w", newline="", encoding=encoding) as file:
        csv.writer(file, **format_options).writerows(rows)


def make_table_writer(
    format_cell, file_name="labels.csv", options=None, encoding="utf-8", **csv_options
):
    def write_table(root, classes, tags):
        write_images(root / "images", tags)
        rows = [(name, format_cell(names)) for name, names in tags.items()]
        write_csv(root / file_name, [("image", "tags"), *rows], encoding, **csv_options)
        return options

    return write_table


def write_row_per_tag(root, classes, tags):
    write_images(root, tags)
    rows = [(name, tag) for name, names in tags.items() for tag in names or [""]]
    write_csv(root / "tags.csv", [("file name", "class"), *rows], delimiter=";")


def write_binary_columns(root, classes, tags):
    write_images(root / "train", tags)
    rows = [
        (index, name, *(int(tag in names) for tag in classes), int(not names))
        for index, (name, names) in enumerate(tags.items())
    ]
    write_csv(root / "train/_classes.csv", [("id", "filename", *classes, "Unlabeled"), *rows])


def write_open_images(root, classes, tags):
    write_images(root / "train", tags)
    write_images(root / "test", tags)
    rows = [
        (Path(name).stem, "verification", f"/m/{index}", int(tag in names))
        for name, names in tags.items()
        for index, tag in enumerate(classes)
    ]
    write_csv(root / "train-labels.csv", [("ImageID", "Source", "LabelName", "Confidence"), *rows])
    write_csv(root / "names.csv", [(f"/m/{index}", tag) for index, tag in enumerate(classes)])
    return dict(classes=root / "names.csv")


def write_workbook(root, classes, tags):
    write_images(root, tags)
    workbook = openpyxl.Workbook()
    for row in [("image", "tags"), *((name, "|".join(names)) for name, names in tags.items())]:
        workbook.active.append(row)
    workbook.save(root / "my labels.xlsx")


def write_json(root, classes, tags):
    write_images(root, tags)
    write_file(root / "tags.json", json.dumps(tags))


def write_json_lines(root, classes, tags):
    write_images(root, tags)
    lines = (json.dumps(dict(file_name=name, labels=names)) for name, names in tags.items())
    write_file(root / "metadata.jsonl", "\n".join(lines))


def write_class_directories(root, classes, tags):
    for name, names in tags.items():
        for tag in names or ["background"]:
            write_images(root / tag, [name])


def write_split_directories(root, classes, tags):
    write_class_directories(root / "train", classes, tags)
    write_images(root / "valid" / classes[0], ["other.jpg"])


def write_cvat_classification(root, classes, tags):
    items = {}
    for name, names in tags.items():
        labels = names or ["no_label"]
        write_images(root / "train" / labels[0], [name])
        items[Path(name).stem] = dict(path=f"{labels[0]}/{name}", labels=labels)
    write_file(root / "train/labels.json", json.dumps(items))


def write_voc(root, classes, tags):
    write_images(root / "JPEGImages", tags)
    (root / "Annotations").mkdir()
    for name, names in tags.items():
        annotation = ElementTree.Element("annotation")
        for tag in names:
            ElementTree.SubElement(ElementTree.SubElement(annotation, "object"), "name").text = tag
        path = root / "Annotations" / f"{Path(name).stem}.xml"
        ElementTree.ElementTree(annotation).write(path, "GB18030")


def write_coco_root(root, classes, tags):
    for split, split_tags in dict(train2017=tags, val2017={"other.jpg": classes}).items():
        write_images(root / split, split_tags)
        data = dict(
            images=[dict(id=name, file_name=name) for name in split_tags],
            categories=[dict(id=index, name=tag) for index, tag in enumerate(classes)],
            annotations=[
                dict(image_id=name, category_id=classes.index(tag))
                for name, names in split_tags.items()
                for tag in names
            ],
        )
        write_file(root / f"annotations/instances_{split}.json", json.dumps(data))
        write_file(root / f"annotations/captions_{split}.json", json.dumps(data["images"]))


def make_yolo_writer(image_directory, label_directory, class_file):
    def write_yolo(root, classes, tags):
        write_images(root / image_directory, tags)
        for name, names in tags.items():
            if lines := [f"{classes.index(tag)} 0.5 0.5 0.2 0.2\n" for tag in names]:
                write_file(root / label_directory / f"{Path(name).stem}.txt", "".join(lines))
        config = yaml.safe_dump(dict(train=f"../{image_directory}", names=classes))
        write_file(root / class_file, config if "yaml" in class_file else "\n".join(classes))

    return write_yolo


def write_cvat(root, classes, tags):
    write_images(root / "images", tags)
    annotations = ElementTree.Element("annotations")
    for name, names in tags.items():
        image = ElementTree.SubElement(annotations, "image", name=name)
        for tag in names:
            ElementTree.SubElement(image, "tag", label=tag, source="manual")
    ElementTree.ElementTree(annotations).write(root / "annotations.xml", "utf-8")


def format_upload_name(name):
    return "/data/upload/3/0a1b2c3d-" + name.replace(" ", "_").replace(",", "").replace("%", "")


def write_label_studio_json(root, classes, tags):
    write_images(root, tags)
    tasks = []
    for name, names in tags.items():
        results = [dict(from_name="kind", type="choices", value=dict(choices=names))] * bool(names)
        annotations = [dict(result=results, was_cancelled=False)]
        tasks.append(dict(data=dict(image=format_upload_name(name)), annotations=annotations))
    write_file(root / "project-3.json", json.dumps(tasks))


def write_label_studio_csv(root, classes, tags):
    write_images(root, tags)
    rows = [("annotation_id", "annotator", "created_at", "id", "image", "kind", "lead_time")]
    for index, (name, names) in enumerate(tags.items()):
        cell = json.dumps(dict(choices=names)) if len(names) > 1 else "".join(names)
        rows.append((index, 1, "2024-01-01", index, format_upload_name(name), cell, 2.5))
    write_csv(root / "project-3.csv", rows, quoting=csv.QUOTE_NONNUMERIC)


WRITERS = {
    "CSV": ("table", make_table_writer("|".join)),
    "UTF-16 TSV": ("table", make_table_writer("|".join, "a.tsv", None, "utf-16", delimiter="\t")),
    "GB18030": ("table", make_table_writer("|".join, "a.csv", {"encoding": "gb18030"}, "gb18030")),
    "separator": ("table", make_table_writer(", ".join, options=dict(separator=","))),
    "Python lists": ("table", make_table_writer(repr)),
    "NumPy lists": ("table", make_table_writer(lambda names: str(np.array(names)))),
    "row per tag": ("table", write_row_per_tag),
    "binary columns": ("table", write_binary_columns),
    "Open Images": ("table", write_open_images),
    "workbook": ("table", write_workbook),
    "JSON": ("table", write_json),
    "JSON Lines": ("table", write_json_lines),
    "class directories": ("folders", write_class_directories),
    "split directories": ("folders", write_split_directories),
    "VOC": ("voc", write_voc),
    "COCO root": ("coco", write_coco_root),
    "Ultralytics": ("yolo", make_yolo_writer("images/train", "labels/train", "data.yaml")),
    "Roboflow YOLO": ("yolo", make_yolo_writer("train/images", "train/labels", "data.yaml")),
    "labelImg YOLO": ("yolo", make_yolo_writer(".", ".", "classes.txt")),
    "Darknet": ("yolo", make_yolo_writer("obj_train_data", "obj_train_data", "obj.names")),
    "CVAT": ("cvat", write_cvat),
    "CVAT classification": ("table", write_cvat_classification),
    "Label Studio JSON": ("label-studio", write_label_studio_json),
    "Label Studio CSV": ("label-studio", write_label_studio_csv),
}  # fmt: skip


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("form", WRITERS)
def test_read_tagged_random_tags_round_trip(tmp_path, form, seed):
    classes, tags = generate_tags(seed)
    layout, write_dataset = WRITERS[form]
    options = write_dataset(tmp_path, classes, tags) or {}

    dataset = read_tagged_data(tmp_path, **options)

    actual = {
        (record.path.name, frozenset(instance.name for instance in record.instances))
        for record in dataset.records
    }
    assert actual == {(name, frozenset(names)) for name, names in tags.items()}
    assert all(record.path.is_file() for record in dataset.records)
    assert dataset.layout == layout
    if dataset.split:
        records = read_dataset(tmp_path, "train")
        assert {record.path for record in records} == {record.path for record in dataset.records}
