"""Parsing of Excel workbooks into rows of strings."""

import zipfile
from pathlib import Path
from typing import Any

from mmwsl.readers.tables.rows import Row, build_rows
from mmwsl.readers.text_files import check_file_size
from mmwsl.utils.errors import InputError

MAX_SHEET_CELLS = 5 * 10**6
UNCALCULATED = "#UNCALCULATED"  # The cell text of a formula that has no saved value.


def read_workbook(file: Path) -> dict[str, list[Row]]:
    """Read the visible sheets of an Excel workbook.

    The value of a merged cell is repeated in every row that the cell spans. A formula gives its
    saved value, or `UNCALCULATED`.

    Args:
        file: An `.xlsx` or `.xlsm` file.

    Returns:
        The non-empty rows of each sheet, by sheet name.

    Raises:
        InputError: If the file is not a valid workbook or exceeds a size limit.
    """
    import openpyxl

    try:
        with zipfile.ZipFile(file) as archive:
            check_file_size(file, sum(member.file_size for member in archive.infolist()))
            needs_calculation = b'fullCalcOnLoad="1"' in archive.read("xl/workbook.xml")
        workbook = openpyxl.load_workbook(file, data_only=True)
        sheets = [sheet for sheet in workbook.worksheets if sheet.sheet_state == "visible"]
        for sheet in sheets:
            if sheet.max_row * sheet.max_column > MAX_SHEET_CELLS:
                raise InputError(
                    f"{file}: the sheet {sheet.title!r} spans {sheet.dimensions}, which exceeds "
                    f"the limit of {MAX_SHEET_CELLS:,} cells. Save it as CSV"
                )
        # openpyxl loads either the values or the formulas.
        with file.open("rb") as stream:
            formulas = openpyxl.load_workbook(stream, read_only=True)
            for sheet in sheets:
                _mark_uncalculated_cells(sheet, formulas[sheet.title], needs_calculation)
    except InputError:
        raise
    except Exception as error:  # zipfile, zlib, the XML parser and openpyxl raise many types.
        raise InputError(f"{file} is not an Excel workbook, or is damaged: {error}") from error
    return {sheet.title: _read_sheet(sheet) for sheet in sheets}


def _mark_uncalculated_cells(sheet: Any, formula_sheet: Any, needs_calculation: bool) -> None:
    formula_sheet.reset_dimensions()  # Some programs save wrong dimensions.
    cells = [
        sheet.cell(cell.row, cell.column)
        for row in formula_sheet.iter_rows()
        for cell in row
        if cell.data_type == "f"
    ]
    # XlsxWriter saves 0 for every formula, and requests a calculation when the file is opened.
    has_placeholders = needs_calculation and all(cell.value == 0 for cell in cells)
    for cell in cells:
        # A formula whose saved value is an empty string has a string type.
        if has_placeholders or (cell.value is None and cell.data_type == "n"):
            cell.value = UNCALCULATED


def _read_sheet(sheet: Any) -> list[Row]:
    values = [list(row) for row in sheet.iter_rows(values_only=True)]
    for merged_range in sheet.merged_cells.ranges:
        # openpyxl's bounds are one-based and inclusive.
        first_row, column = merged_range.min_row - 1, merged_range.min_col - 1
        for row in values[first_row + 1 : merged_range.max_row]:
            row[column] = values[first_row][column]
    return list(build_rows((f"row {number}", row) for number, row in enumerate(values, 1)))
