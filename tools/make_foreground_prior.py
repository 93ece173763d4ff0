"""Extract the foreground layer of a run of the no-prior recipe, for `ForegroundViT`."""

import argparse
from pathlib import Path

from mmwsl.apis.foreground_prior import write_foreground_prior
from mmwsl.cli.errors import exit_on_bad_input


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", help="a run of fast_vit-s_no-prior_voc07.py, or `voc`")
    parser.add_argument("--out", type=Path, required=True, help="the .safetensors file to create")
    args = parser.parse_args()
    with exit_on_bad_input(parser):
        write_foreground_prior(args.run, args.out)


if __name__ == "__main__":
    main()
