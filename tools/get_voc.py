"""Download PASCAL VOC, or unpack local archives. Checksums are verified in both cases."""

import argparse
from pathlib import Path

from mmwsl.cli.errors import exit_on_bad_input
from mmwsl.datasets.voc_download import ARCHIVES, download_archives, unpack_archives


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    source = parser.add_mutually_exclusive_group()
    source.add_argument(
        "--parts",
        nargs="+",
        choices=list(ARCHIVES),
        default=["2007"],
        help="the parts to download (default: 2007); sbd adds VOC 2012's list of 10,582 images",
    )
    source.add_argument("--archives", nargs="+", type=Path, help="local archives to unpack instead")
    parser.add_argument(
        "--out", type=Path, default=Path("data"), help="the output directory (default: data)"
    )
    args = parser.parse_args()
    with exit_on_bad_input(parser):
        unpack_archives(args.archives or download_archives(args.parts, args.out), args.out)
        print(f"VOC is in {args.out / 'VOCdevkit'}")


if __name__ == "__main__":
    main()
