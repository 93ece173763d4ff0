"""Class colors for visualizations and mask palettes."""

import colorsys


def get_class_color(label: int) -> tuple[int, int, int]:
    """Return the display color of a class, which is light enough for dark text.

    Hues advance by the golden ratio, so consecutive labels have distinct hues.

    Args:
        label: The zero-based class index.

    Returns:
        The red, green and blue components, from 0 to 255.
    """
    hue = (0.54 + 0.618034 * label) % 1
    saturation = (0.72, 0.5)[label // 8 % 2]
    if 0.58 < hue < 0.8:  # Blue and violet are the darkest hues.
        saturation *= 0.7
    red, green, blue = (round(255 * value) for value in colorsys.hsv_to_rgb(hue, saturation, 1))
    return red, green, blue


def build_voc_palette(count: int) -> list[tuple[int, ...]]:
    """Build the PASCAL VOC color map.

    The bits of a label go to red, green and blue in rotation, and fill each channel from its most
    significant bit.

    Args:
        count: The number of colors, including the background.

    Returns:
        One RGB color per label, with components from 0 to 255.
    """
    return [
        tuple(
            sum((label >> (3 * bit + channel) & 1) << (7 - bit) for bit in range(8))
            for channel in range(3)
        )
        for label in range(count)
    ]
