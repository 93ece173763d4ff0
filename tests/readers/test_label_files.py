import pytest

from mmwsl import InputError
from mmwsl.readers import collect_class_names, read_tagged


@pytest.mark.parametrize(
    "name, text",
    [("labels.txt", "01 cat\n02 dog\n"), ("labels.ndjson", "{}"), ("a.pkl", ""), ("a.sqlite", "")],
)
def test_read_tagged_label_file_beside_directories_is_named(tmp_path, write_files, name, text):
    write_files(tmp_path, "day1/01.jpg", text="1")
    write_files(tmp_path, "day2/02.jpg", text="2")
    write_files(tmp_path, name, text=text)
    with pytest.raises(InputError, match=name):
        read_tagged(tmp_path)


@pytest.mark.parametrize("name, text", [("labels.txt", "cat\ndog"), ("train_config.yaml", "a: b")])
def test_read_tagged_unrelated_file_keeps_class_directories(tmp_path, write_files, name, text):
    write_files(tmp_path, "cat/01.jpg", text="1")
    write_files(tmp_path, "dog/02.jpg", text="2")
    write_files(tmp_path, name, text=text)
    assert collect_class_names(read_tagged(tmp_path)) == ("cat", "dog")


def test_read_tagged_boolean_split_column_is_not_class(tmp_path, write_files):
    write_files(tmp_path, "a.jpg", "b.jpg")
    write_files(tmp_path, "tags.csv", text="image,cat,dog,is_valid\na.jpg,1,0,0\nb.jpg,0,1,1\n")
    with pytest.raises(InputError, match="'is_valid' could be a class or a split"):
        read_tagged(tmp_path)
    assert collect_class_names(read_tagged(tmp_path, ignore_columns=["is_valid"])) == ("cat", "dog")
