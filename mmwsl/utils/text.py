"""Text formatting for messages, and normalization of class and file names."""

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache

_INVISIBLE_CHARS = re.compile("[\u00ad\u200b\u200e\u200f\u202a-\u202e\u2060\ufeff]")
_QUOTES = "\"'\u2018\u2019\u201c\u201d\u201e"
_WHITESPACE_OR_CONTROL_CHARS = re.compile(r"[\s\x00-\x1f\x7f-\x9f]+")


def format_items(items: Sequence[object], limit: int = 10) -> str:
    """Join the first items with commas, and append the count of the remaining items.

    Args:
        items: The items to list in a message.
        limit: The maximum number of items to list.

    Returns:
        A string such as `a, b and 3 more`, or an empty string if there are no items.
    """
    joined = ", ".join(str(item) for item in items[:limit])
    return joined if len(items) <= limit else f"{joined} and {len(items) - limit} more"


def escape_control_chars(text: str) -> str:
    """Replace non-printable characters, including line breaks, with Python escape sequences.

    Args:
        text: Untrusted text, such as a message that contains a file name.

    Returns:
        A single line that is safe to write to a terminal.
    """
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def normalize_name(text: str) -> str:
    """Normalize the Unicode form and whitespace of a name, preserving its letter case.

    Args:
        text: A class, column or file name.

    Returns:
        The stripped name in NFC form, without zero-width or bidirectional formatting characters.
        Each sequence of whitespace and control characters becomes one space.
    """
    visible_text = _INVISIBLE_CHARS.sub("", unicodedata.normalize("NFC", text))
    return _WHITESPACE_OR_CONTROL_CHARS.sub(" ", visible_text).strip()


@lru_cache(maxsize=4096)
def casefold_name(text: str) -> str:
    """Normalize and case-fold a name for comparison.

    Args:
        text: A class, column or file name.

    Returns:
        A key that is equal for names that differ only in case, whitespace, Unicode form (such as
        full-width letters), enclosing quotes or final punctuation.
    """
    key = normalize_name(unicodedata.normalize("NFKC", text)).casefold()
    return key.lstrip(_QUOTES).rstrip(f"{_QUOTES}.,;:!。、 ") or key


def collapse_to_one_line(name: str) -> str:
    """Replace each sequence of line breaks and ASCII control characters with one space.

    Args:
        name: A name to write to a line-oriented file.

    Returns:
        The name on a single line.
    """
    return re.sub(r"[\x00-\x1f\x7f\x85\u2028\u2029]+", " ", name)
