"""Image discovery, decoding and resizing."""

from mmwsl.images.discovery import find_images
from mmwsl.images.io import read_image

__all__ = ["find_images", "read_image"]
