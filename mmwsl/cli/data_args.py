"""The dataset arguments that `mmwsl fit` and `mmwsl inspect` have in common."""

import argparse
from pathlib import Path


def add_data_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the parameters of `read_tagged`: `data`, `tags`, `split`, `images` and its options.

    `mmwsl.readers.options.select_reader_options(vars(args))` collects the options.

    Args:
        parser: The parser of a subcommand.
    """
    add = parser.add_argument
    add(
        "data",
        type=Path,
        metavar="DATA",
        help="a dataset directory (a tag table, class directories, VOC, COCO or YOLO), or a label "
        "file",
    )
    add(
        "--tags",
        type=Path,
        metavar="FILE",
        help="the label file: a table, COCO, data.yaml, or a CVAT or Label Studio export. DATA "
        "itself confirms that its directories are the classes",
    )
    add("--split", help="the split to read (default: train; for VOC, trainval)")
    add("--images", type=Path, metavar="DIRECTORY", help="the images of the label file")

    add = parser.add_argument_group(
        "options for a dataset that is refused as ambiguous"
    ).add_argument
    add("--encoding", help="the encoding of text files, such as cp1252 or gbk (default: UTF-8)")
    add("--classes", type=Path, metavar="FILE", help="class names, for labels that are ids")
    add("--image-column", metavar="NAME", help="the column of image names")
    add("--tag-column", action="append", metavar="NAME", help="the column of tags (repeatable)")
    add("--presence-column", metavar="NAME", help="a 0/1 column: whether its row's tag is present")
    add(
        "--ignore-columns",
        nargs="+",
        action="extend",
        metavar="NAME",
        help="columns that have no effect on the tags",
    )
    add("--separator", metavar="TEXT", help="the text between the tags in a cell (default: |)")
