"""Decoding of the text and XML files that contain labels."""

import codecs
import re
from pathlib import Path
from xml.etree import ElementTree

from mmwsl.utils.errors import InputError

MAX_TABLE_BYTES = 64 * 10**6
MAX_ANNOTATION_BYTES = 10**9  # For COCO and XML files.
_ENCODING_BY_BOM = {
    codecs.BOM_UTF32_LE: "utf-32",  # It starts with the UTF-16 mark, so it is tested first.
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8",
}
_XML_DECLARATION = re.compile(rb"""\s*<\?xml[^>]*encoding\s*=\s*["']([\w.-]+)""")


def read_text(file: Path, encoding: str | None = None, max_bytes: int = MAX_TABLE_BYTES) -> str:
    """Decode a text file. The encoding is never guessed.

    Args:
        file: The file.
        encoding: The encoding, if the file has no byte-order mark. The default is UTF-8.
        max_bytes: The maximum file size.

    Returns:
        The text without a byte-order mark, and with a line feed at each line ending.

    Raises:
        InputError: If the file is unreadable, binary, not in the encoding or too large.
    """
    return _decode_text(file, _read_bytes(file, max_bytes), encoding)


def read_xml(file: Path, encoding: str | None = None) -> ElementTree.Element:
    """Parse an XML file.

    Args:
        file: The file.
        encoding: The encoding, if the file has no byte-order mark. The default is the one in its
            XML declaration, otherwise UTF-8.

    Returns:
        The root element. All element names are in lowercase and have no namespace.

    Raises:
        InputError: If the file is not valid XML, or in the cases of `read_text`.
    """
    content = _read_bytes(file, MAX_ANNOTATION_BYTES)
    # Expat cannot decode multibyte encodings such as GB2312, so it receives decoded text.
    declaration = _XML_DECLARATION.match(content)
    text = _decode_text(file, content, encoding or (declaration and declaration[1].decode()))
    try:
        root = ElementTree.fromstring(text.lstrip())
    except ElementTree.ParseError as error:
        raise InputError(f"{file} is not valid XML: {error}") from error
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2].lower()
    return root


def check_file_size(file: Path, byte_count: int, max_bytes: int = MAX_TABLE_BYTES) -> None:
    """Check that a file is within a size limit.

    Args:
        file: The file, for the error message.
        byte_count: The size of its content, uncompressed.
        max_bytes: The maximum size.

    Raises:
        InputError: If `byte_count` exceeds `max_bytes`.
    """
    if byte_count > max_bytes:
        raise InputError(
            f"{file} contains {byte_count / 1e6:,.0f} MB, which exceeds the limit of "
            f"{max_bytes / 1e6:,.0f} MB"
        )


def _read_bytes(file: Path, max_bytes: int) -> bytes:
    try:
        check_file_size(file, file.stat().st_size, max_bytes)
        return file.read_bytes()
    except OSError as error:
        raise InputError(f"{file} cannot be read: {error.strerror}") from error


def _decode_text(file: Path, content: bytes, encoding: str | None) -> str:
    marked = (name for bom, name in _ENCODING_BY_BOM.items() if content.startswith(bom))
    encoding = next(marked, encoding or "UTF-8")
    try:
        text = content.decode(encoding)
    except LookupError as error:
        raise InputError(
            f"{file}: the encoding {encoding!r} is unknown. Set `encoding` to a name such as cp1252"
        ) from error
    except UnicodeError as error:
        line_number = content.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise InputError(
            f"{file}, line {line_number}: the text is not {encoding}. Save the file as UTF-8, or "
            "specify its encoding with `encoding`, such as cp1252 (Western), cp932 (Japanese) or "
            "gbk (Chinese)"
        ) from error
    if "\0" in text:
        raise InputError(
            f"{file} is not a text table. Save it as CSV (UTF-8) or .xlsx, or if it is UTF-16 "
            "without a byte-order mark, set `encoding` to utf-16-le"
        )
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
