"""Tests for reading tag tables in CSV, Excel and JSON formats."""

import json
import re
import tracemalloc
import unicodedata
import zipfile

import openpyxl
import pytest

from mmwsl import InputError
from mmwsl.readers import collect_class_names, read_tagged

BASE_CSV = "image,tags\na.jpg,cat|crème\n007.jpg,NA\nsub/é.png,\n"
EXPECTED = {"a.jpg": ["cat", "crème"], "007.jpg": ["NA"], "sub/é.png": []}
# Tables that encode the same tags as BASE_CSV.
CSV_VARIANTS = {
    "base": BASE_CSV,
    "semicolons": BASE_CSV.replace(",", ";"),
    "tabs in UTF-16": BASE_CSV.replace(",", "\t").encode("utf-16"),
    "BOM and CRLF": BASE_CSV.replace("\n", "\r\n").replace("image", '"image"').encode("utf-8-sig"),
    "NumPy lists": "image,tags\na.jpg,['cat' 'crème']\n007.jpg,['NA']\né.png,[]\n",
    "tuples": "image,tags\na.jpg,\"('cat', 'crème')\"\n007.jpg,\"('NA',)\"\né.png,()\n",
    "unquoted lists": 'image,tags\na.jpg,"[cat, crème]"\n007.jpg,{NA}\né.png,set()\n',
    "Roboflow": "filename, cat, crème, NA, Unlabeled\na.jpg, 1, 1, 0, 0\n7,0,0,1,0\né,0,0,0,1",
    "URLs": "image,tags\nhttps://example.com/a.jpg?s=1,cat|crème\ns3://b/007.jpg,NA\n"
    "/data/local-files/?d=photos/sub/%C3%A9.png,\n",
    "title rows": 'Photos, May\nName;Ann\n;;\n"Image";"Tags"\n' + BASE_CSV[11:].replace(",", ";"),
    "spaces": ' IMAGE , Tags \n\n a.jpg , "cat | crème|" \n,\n007.jpg,NA\xa0\nsub/é.png\n',
    "NFD": unicodedata.normalize("NFD", BASE_CSV),
    "Windows paths": "image,tags\nC:\\me\\A.JPG,cat|crème\n.\\007.jpg,NA\nphotos\\sub\\é.png,\n",
    "no suffixes": "image,tags\na,cat|crème\n007,NA\né,\n",
    "row per tag": "file name,label\na.jpg,cat\n007.jpg,NA\na.jpg,crème\na.jpg,CAT\né.png,\n",
    "pandas": ",tags,image\n0,\"['cat', 'crème']\",a.jpg\n1,['NA'],007.jpg\n2,[],sub/é.png\n",
    "numbered": "id,file,tag 1,tag 2\n1,a.jpg,cat,crème\n2,007.jpg,,NA\n3,é.png,background,\n",
    "0/1": "image,cat,crème,NA,notes\na.jpg,1,TRUE,0,hm\n007.jpg,0,,1.0,\nsub/é.png,0,no,0,\n",
    "0/1, first name without suffix": "image,cat,crème,NA\na,1E+00,1,0\n007.jpg,0,0,1\né,0,0,0\n",
    "concatenated files": BASE_CSV.replace("007", "image,tags\n007"),
}


@pytest.fixture
def image_directory(tmp_path):
    directory = tmp_path / "photos"
    (directory / "sub").mkdir(parents=True)
    for name in (*EXPECTED, "unlisted.jpg"):
        (directory / name).touch()
    return directory


def read_tags_by_id(image_directory, content, file_name="table.csv", **options):
    """Write `content` as a table next to `image_directory`, and read the tags of each image."""
    table_path = image_directory.parent / file_name
    if isinstance(content, openpyxl.Workbook):
        content.save(table_path)
    else:
        table_path.write_bytes(content if isinstance(content, bytes) else content.encode())
    records = read_tagged(image_directory, table_path, **options)
    expected_paths = [image_directory / record.id for record in records]
    assert [record.path for record in records] == expected_paths
    return {record.id: [instance.name for instance in record.instances] for record in records}


def build_workbook(*rows):
    workbook = openpyxl.Workbook()
    for row in rows:
        workbook.active.append(row)
    return workbook


@pytest.mark.parametrize("variant", CSV_VARIANTS)
def test_read_table_csv_variant_matches_base_table(image_directory, variant):
    assert read_tags_by_id(image_directory, CSV_VARIANTS[variant]) == EXPECTED


@pytest.mark.parametrize(
    "data",
    [
        EXPECTED,
        {"a.jpg": "cat|crème", "007.jpg": "NA", "sub/é.png": None},
        {"a.jpg": {"cat": 1, "crème": True}, "007.jpg": {"NA": 1}, "sub/é.png": {"cat": 0}},
        {
            "version": 1,
            "images": [{"Image": name, "tags": tags} for name, tags in EXPECTED.items()],
        },
    ],
)
def test_read_table_json_variant_matches_base_table(image_directory, data):
    assert read_tags_by_id(image_directory, json.dumps(data), "table.json") == EXPECTED


def test_read_table_workbook_resolves_merged_cells_numbers_and_sheets(image_directory):
    workbook = build_workbook(
        ["Mine"], [], ["image", "tag"], ["a.jpg", "cat"], [None, "crème"], [7, "NA"]
    )
    workbook.active.append(["é.png"])
    workbook.active.merge_cells("A4:A5")
    workbook.create_sheet("Notes", 0).append(["taken in", "May"])
    assert read_tags_by_id(image_directory, workbook, "table.xlsx") == EXPECTED
    workbook.copy_worksheet(workbook["Sheet"])
    with pytest.raises(InputError, match="several sheets"):
        read_tags_by_id(image_directory, workbook, "table.xlsx")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("image,tags\n\na.jpg,cat,dog\n", "row 3: 'dog' is in a column that has no header"),
        ('image,tags\na.jpg,cat\n007.jpg,"cat, dog"\n', "row 3: 'cat, dog' could be one tag or"),
        ('image,tags\na.jpg,"cat\n007.jpg,dog\n', "row 2: a quote is unclosed"),
        ("image,tags\na.jpg,cat\n,dog\n", "row 3: the tag 'dog' has no image"),
        ("image,tags\na.jpg,cat\nA.jpg,\n", "row 3: 'A.jpg' contradicts row 2"),
        ("image,cat,dog\na.jpg,1,0\na.jpg,0,1\n", "row 3: 'a.jpg' contradicts row 2"),
        ("image,cat\na.jpg,1\n007.jpg,2\n", "row 3: '2' in the column 'cat' is not 0 or 1"),
        ("image,cat,Cat\na.jpg,1,0\n", "row 1: the class 'cat' has several columns"),
        ("image,class,label\na.jpg,cat,dog\n", "row 1: any of 'class', 'label'"),
        ("image,tags\na.jpg,#N/A\n", "row 2: #N/A is a formula error"),
        ("image,tags\nC:\\x\\a.jpg,cat\nC:\\y\\a.jpg,dog\n", "row 3: .* both resolve to"),
        ("image,tags,verified\na.jpg,cat,0\n", "row 1: 'verified' could change .*`ignore_columns`"),
        ("image,tags,category\na.jpg,cat,pet\n007,dog,x\n", "any of 'tags', 'category'"),
        ("image,species\na.jpg,cat\n", "row 2: 'cat' in the column 'species' .*`tag_column`"),
        ("image,tag,confidence\na.jpg,cat,0.4\n", "row 2: '0.4' in the column 'confidence'"),
        ("image,tag,confidence\na.jpg,cat,\n", "row 2: the column 'confidence' is empty"),
        ("image,tag,present\na.jpg,cat,1\na.jpg,cat,0\n", "row 3: 'a.jpg' contradicts row 2"),
        ("image,tags,split\na.jpg,cat,train\n007.jpg,dog,test\n", "several splits.*`split`"),
        ("image,tags\na,x y\n007,z y w\né,z y\n", "row 4: 'z y' .* `separator` to ' '"),
        ("image,tags\na,cat/dog\n007,dog\n", "`separator` to '/'"),
        ("image,tags\na,cat;dog\n007,owl\n", "`separator` to ';'"),
        ("image,tags\na,[0 1 1]\n007,[1 0 0]\n", "0/1 vectors"),
        ("image,tags\na,['cat' ... 'dog']\n", "row 2: the tags must be names"),
        ("image,tags\na,dog\n007,dog?\n", "both 'dog' and 'dog\\?'"),
        ("id,label\na,1\n007,0\né,NaN\n", "row 4: 'NaN' in the column 'label' is not 0 or 1"),
        ("a.jpg,cat\n007.jpg,dog\n", "no header row"),
        ("", "no header row"),
        ("image,tags\n", "lists no images"),
        ("image,tags\na.jpg,\n", "none of the 1 images .* has a tag"),
        ("PK\3\4\0\0", "not a text table"),
    ],
)
def test_read_table_ambiguous_content_raises_with_row_and_cause(image_directory, text, cause):
    with pytest.raises(InputError, match=cause):
        read_tags_by_id(image_directory, text)


def test_read_table_name_matching_two_files_raises(image_directory):
    (image_directory / "a.png").touch()
    with pytest.raises(InputError, match=r"row 2: 'a' could be any of a\.jpg, a\.png"):
        read_tags_by_id(image_directory, "image,tags\na,cat\n")


def test_read_table_missing_image_keeps_listed_path(image_directory):
    tags_by_id = read_tags_by_id(image_directory, "image,tags\nsub/a.jpg,cat\nmissing.jpg,dog\n")
    assert tags_by_id == {"sub/a.jpg": ["cat"], "missing.jpg": ["dog"]}


def test_read_table_comma_in_tag_yields_single_class(image_directory):
    tags_by_id = read_tags_by_id(image_directory, 'image,tags\na.jpg,"tench, Tinca"\n')
    assert tags_by_id == {"a.jpg": ["tench, Tinca"]}


def test_read_table_boolean_column_named_label_yields_class(image_directory):
    tags_by_id = read_tags_by_id(image_directory, "image,label,cap\na.jpg,1,0\n007.jpg,0,1\n")
    assert tags_by_id == {"a.jpg": ["label"], "007.jpg": ["cap"]}


def test_read_table_mixed_spellings_selects_most_frequent(image_directory):
    text = "image,tags\na.jpg,DOG|ant\n007.jpg,Dog\nmissing.jpg,Dog |007\n"
    (image_directory / "Tags.CSV").write_text(text)
    records = read_tagged(image_directory)
    assert [record.instances[0].name for record in records] == ["Dog"] * 3
    assert collect_class_names(records) == ("007", "ant", "Dog")


def test_read_table_path_outside_directory_yields_root_relative_id(image_directory):
    (image_directory / "tags.csv").write_text("image,tags\n../external/b.jpg,cat\n")
    [record] = read_tagged(image_directory)
    assert record.id == f"{image_directory.parent.as_posix()[1:]}/external/b.jpg"


def test_read_table_over_size_limit_raises(image_directory):
    with (image_directory / "tags.csv").open("wb") as file:
        file.truncate(65 * 10**6)
    with pytest.raises(InputError, match="65 MB, which exceeds the limit of 64 MB"):
        read_tagged(image_directory)
    workbook = build_workbook(["image", "tags"])
    workbook.active["ZZ100000"] = "value"
    with pytest.raises(InputError, match="A1:ZZ100000, which exceeds the limit"):
        read_tags_by_id(image_directory, workbook, "table.xlsx")


@pytest.mark.parametrize(
    ("encoding", "tags"),
    [("cp1252", ["crème", "œuf"]), ("cp932", ["ポスト", "竹"]), ("gbk", ["猫", "狗"])],
)
def test_read_table_legacy_encoding_requires_option(image_directory, encoding, tags):
    text = f"image,tags\na.jpg,{'|'.join(tags)}\n"
    with pytest.raises(InputError, match=r"table\.csv, line 2: .*`encoding`"):
        read_tags_by_id(image_directory, text.encode(encoding))
    for content in (text.encode(encoding), text.encode("utf-8-sig"), text.encode("utf-16")):
        assert read_tags_by_id(image_directory, content, encoding=encoding) == {"a.jpg": tags}
    with pytest.raises(InputError, match="'ansi-9' is unknown"):
        read_tags_by_id(image_directory, text, encoding="ansi-9")


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("id,label\na,1\n007,0\n", {}, [["label"], []]),
        ("id,label\na,2\n007,0\n", {}, [["2"], ["0"]]),
        ("id,image,cap,label\n0,a.jpg,1,1\n1,007.jpg,1,0\n", {}, [["cap", "label"], ["cap"]]),
        (
            "ImageID,Source,LabelName,Confidence\na,v,/m/cat,1\na,v,/m/dog,0\n007,v,/m/cat,0\n",
            {},
            [["/m/cat"], []],
        ),
        ("image,tags\na,dog.\n007,dog\n", {}, [["dog"], ["dog"]]),
        ("image,tags\na,\uff44\uff4f\uff47\n007,dog\n", {}, [["dog"], ["dog"]]),
        ("image,tags\na,sea lion\n007,sea_lion\n", {}, [["sea lion"], ["sea lion"]]),
        ("image,tags\na,C++|A-\n007,C|A\n", {}, [["C++", "A-"], ["C", "A"]]),
        ("image,tags\na,stop sign\n007,road sign\n", {}, [["stop sign"], ["road sign"]]),
        ("image,tags\na,hot dog|cat\n007,dog\n", {}, [["hot dog", "cat"], ["dog"]]),
        ("image,tags\na,hot dog\n007,dog\n", dict(separator="|"), [["hot dog"], ["dog"]]),
        ("image,tags\na,cat  dog\n007,dog\n", dict(separator=" "), [["cat", "dog"], ["dog"]]),
        ("Bild,Art\na,cat\n007,\n", dict(image_column="Bild", tag_column="art"), [["cat"], []]),
        ("image,x,y\na,cat,dog\n007,,\n", dict(tag_column=["x", "y"]), [["cat", "dog"], []]),
        ("image,class,label\na,cat,pet\n007,,\n", dict(tag_column="class"), [["cat"], []]),
        ("image,tag,ok\na,cat,yes\n007,cat,no\n", dict(presence_column="ok"), [["cat"], []]),
        ("image,tag,ok\na,cat,1\n007,,0\n", dict(ignore_columns=["ok"]), [["cat"], []]),
        ("image,cat,fold\na,1,0\n007,0,1\n", dict(ignore_columns="fold"), [["cat"], []]),
        ("image,tag,split\na,cat,valid\né,x,train\n7,,valid\n", dict(split="val"), [["cat"], []]),
    ],
)
def test_read_table_columns_and_options_yield_tags(image_directory, text, options, expected):
    tags_by_id = read_tags_by_id(image_directory, text, **options)
    assert tags_by_id == dict(zip(["a.jpg", "007.jpg"], expected))


@pytest.mark.parametrize(
    ("file_name", "content"),
    [
        ("names.txt", "no\r\ndog\r\n"),
        ("names.csv", "id,name\n1,dog\n0,no\n"),
        ("names.json", '{"0": "no", "1": "dog"}'),
        ("names.yaml", "names: [no, dog]"),
    ],
)
def test_read_table_class_file_names_indices(image_directory, file_name, content):
    (classes := image_directory.parent / file_name).write_text(content)
    tags_by_id = read_tags_by_id(image_directory, "id,label\na,1\n007,0\n", classes=classes)
    assert tags_by_id == {"a.jpg": ["dog"], "007.jpg": ["no"]}
    with pytest.raises(InputError, match=f"'2', which is not in .*{file_name}"):
        read_tags_by_id(image_directory, "id,label\na,2\n", classes=classes)


@pytest.mark.parametrize(
    ("attributes", "value", "expected"),
    [("", "", None), ("", "0", None), (' t="str"', "", []), (' t="str"', "dog", ["dog"])],
)
def test_read_table_formula_requires_saved_value(image_directory, attributes, value, expected):
    original, patched = image_directory.parent / "in.xlsx", image_directory / "tags.xlsx"
    build_workbook(["image", "tags"], ["a.jpg", "cat"], ["007.jpg", "=C1"]).save(original)
    cell = f'<c r="B3"{attributes}><f>C1</f><v>{value}</v></c>'.encode()
    with zipfile.ZipFile(original) as source, zipfile.ZipFile(patched, "w") as target:
        for name in source.namelist():
            target.writestr(name, re.sub(rb'<c r="B3".*?</c>', cell, source.read(name)))
    if expected is None:
        with pytest.raises(InputError, match="row 3: a formula has no saved value"):
            read_tagged(image_directory)
    else:
        assert [item.name for item in read_tagged(image_directory)[1].instances] == expected


def test_read_table_many_rows_allocates_small_multiple_of_file_size(image_directory):
    text = "image,tags\n" + "a.jpg,cat\n" * 10_000
    read_tags_by_id(image_directory, BASE_CSV)  # Imports are not measured.
    tracemalloc.start()
    try:
        assert read_tags_by_id(image_directory, text) == {"a.jpg": ["cat"]}
        assert tracemalloc.get_traced_memory()[1] < 15 * len(text)
    finally:
        tracemalloc.stop()


def test_read_table_too_many_missing_images_raises(image_directory, monkeypatch):
    monkeypatch.setattr("mmwsl.readers.tables.image_resolver.MAX_MISSING_IMAGES", 2)
    with pytest.raises(InputError, match="row 5: the limit of 2 missing images"):
        read_tags_by_id(image_directory, "image,tags\na,cat\nx,cat\ny,cat\nz,cat\n")
