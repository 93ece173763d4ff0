"""Entry point of `python -m mmwsl`."""

from mmwsl.cli import main

if __name__ == "__main__":
    main()
