"""Selection of a font that has the glyphs of a class name."""

from collections.abc import Iterator
from functools import cache, lru_cache
from pathlib import Path

import matplotlib
from matplotlib.ft2font import FT2Font
from PIL import ImageFont

_DEFAULT_FONT_PATH = str(Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans-Bold.ttf"))


@lru_cache(256)
def select_font(text: str, size: int) -> ImageFont.FreeTypeFont:
    """Load DejaVu Sans Bold, or a system font for a script that it lacks, such as Chinese.

    Args:
        text: The text that the font must be able to render.
        size: The font size, in pixels.

    Returns:
        The first font that has every glyph of `text`, or DejaVu Sans Bold if none has.
    """
    return ImageFont.truetype(_find_font_path(text), size)


@cache
def _find_font_path(text: str) -> str:
    required_chars = f"{text} 0."  # A score may follow the text.
    for path in _iter_font_paths():
        try:
            font = FT2Font(path)
        except (OSError, RuntimeError):
            continue
        if font.scalable and all(font.get_char_index(ord(char)) for char in required_chars):
            return path
    return _DEFAULT_FONT_PATH


def _iter_font_paths() -> Iterator[str]:
    yield _DEFAULT_FONT_PATH
    # Imported lazily, because the first import scans every installed font.
    from matplotlib.font_manager import findSystemFonts

    yield from sorted(findSystemFonts())
