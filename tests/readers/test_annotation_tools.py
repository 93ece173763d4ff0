"""Tests for the exports of CVAT and Label Studio."""

import json

import pytest

from mmwsl import InputError
from mmwsl.readers import read_dataset, read_tagged
from mmwsl.structures.record import Instance


@pytest.fixture
def read_export(tmp_path, write_files):
    """Return a function that writes an export beside four images, and reads its tags."""

    def read_tags_by_id(file_name, text, **options):
        write_files(tmp_path, "a.jpg", "b.jpg", "c.jpg", "d.jpg")
        write_files(tmp_path, file_name, text=text)
        records = read_tagged(tmp_path, **options)
        return {record.id: [item.name for item in record.instances] for record in records}

    return read_tags_by_id


def build_task(image, *annotations):
    return dict(data=dict(image=image), annotations=annotations)


def build_annotation(control="kind", was_cancelled=False, ground_truth=False, **value):
    result = [dict(from_name=control, value=value)] if value else []
    return dict(result=result, was_cancelled=was_cancelled, ground_truth=ground_truth)


def test_read_cvat_project_selects_subset_and_reads_boxes(tmp_path, write_files):
    write_files(tmp_path, "images/Train/a.jpg", "images/Validation/a.jpg")
    xml = """<annotations><version>1.1</version>
      <image name="a.jpg" subset="Train"><tag label="cat"/><polygon label="dog" points="1,1"/></image>
      <image name="a.jpg" subset="Validation"><box label="dog" xtl="1" ytl="2" xbr="3" ybr="4"/></image>
    </annotations>"""  # noqa: E501
    write_files(tmp_path, "annotations.xml", text=xml)
    [record] = read_tagged(tmp_path)
    assert (record.id, record.instances) == (
        "images/Train/a.jpg",
        (Instance("cat"), Instance("dog")),
    )
    [record] = read_dataset(tmp_path / "annotations.xml", "val")
    assert (record.id, record.instances) == (
        "images/Validation/a",
        (Instance("dog", (1, 2, 3, 4)),),
    )


def test_read_cvat_tag_attribute_requires_option(read_export):
    tag = '<tag label="pet"><attribute name="kind">cat</attribute></tag>'
    xml = f'<annotations><image name="a.jpg">{tag}</image></annotations>'
    with pytest.raises(InputError, match=r"'a\.jpg': the attribute 'kind'.*`tag_column`"):
        read_export("annotations.xml", xml)
    assert read_export("annotations.xml", xml, tag_column="kind") == {"a.jpg": ["cat"]}
    assert read_export("annotations.xml", xml, ignore_columns=["kind"]) == {"a.jpg": ["pet"]}


@pytest.mark.parametrize(
    ("file_name", "text"),
    [
        ("annotations.xml", '<annotations><track label="cat"/></annotations>'),
        ("default.json", '{"categories": {}, "items": [{"image": {"path": "a.jpg"}}]}'),
    ],
)
def test_read_cvat_other_format_names_supported_export(read_export, file_name, text):
    with pytest.raises(InputError, match=f"{file_name}.*'CVAT for images'"):
        read_export(file_name, text)


def test_read_label_studio_json_uses_only_submitted_annotations(read_export):
    cat, dog = build_annotation(choices=["cat"]), build_annotation(rectanglelabels=["dog"])
    tasks = [
        build_task("a.jpg", cat, build_annotation(ground_truth=True, taxonomy=[["bird", "owl"]])),
        build_task("b.jpg", dog, dog, build_annotation(was_cancelled=True)),
        build_task("c.jpg", build_annotation()),
        build_task("d.jpg") | dict(predictions=[cat]),
    ]
    expected = {"a.jpg": ["owl"], "b.jpg": ["dog"], "c.jpg": []}
    assert read_export("export.json", json.dumps(tasks)) == expected
    with pytest.raises(InputError, match=r"entry 1: 'a\.jpg' contradicts"):
        read_export("export.json", json.dumps([build_task("a.jpg", cat, dog)]))


def test_read_label_studio_csv_skips_unannotated_and_canceled_tasks(read_export):
    text = (
        "annotation_id,annotator,choice,image,was_cancelled\n"
        '1,1,"{""choices"":[""cat"",""dog""]}",a.jpg,False\n2,1,,b.jpg,True\n,,,c.jpg,\n3,1,,d.jpg,\n'
    )
    assert read_export("export.csv", text) == {"a.jpg": ["cat", "dog"], "d.jpg": []}


def test_read_label_studio_several_controls_requires_option(read_export):
    text = "annotation_id,annotator,image,animal,quality\n1,1,a.jpg,cat,blurry\n"
    with pytest.raises(InputError, match="any of 'animal', 'quality'"):
        read_export("export.csv", text)
    options = dict(tag_column="animal", ignore_columns=["quality"])
    assert read_export("export.csv", text, **options) == {"a.jpg": ["cat"]}


def test_read_label_studio_uploads_with_same_name_raises(read_export):
    text = "image,choice\n/data/upload/1/0000aaaa-a.jpg,cat\n/data/upload/1/1111bbbb-a.jpg,dog\n"
    with pytest.raises(InputError, match="both resolve to"):
        read_export("export.csv", text)


def test_read_label_studio_malformed_task_raises_with_entry(read_export):
    tasks = [build_task("a.jpg", build_annotation(control=None, choices=["cat"]))]
    with pytest.raises(InputError, match="entry 1: not a valid Label Studio task"):
        read_export("export.json", json.dumps(tasks))
