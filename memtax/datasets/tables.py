"""Tables in CSV or Excel files, read by column name."""

from __future__ import annotations

import csv
import io
import re
import unicodedata
import warnings
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from memtax.core.errors import InputError
from memtax.core.text import MAX_TEXT_BYTES, read_bytes, read_text

DELIMITERS = ",;\t|"
MAX_TITLE_ROWS = 50
MAX_ROWS = 100_000
MAX_COLUMNS = 256

Columns = Mapping[str, tuple[str, ...]]
"""For each column, the headers that it may have, best first. Case, spaces and punctuation do not count."""

_Line = tuple[int, list[str] | None]
"""A row's number and cells. None stands for a row that cannot be split."""


@dataclass(frozen=True)
class Row:
    path: Path
    line: int
    cells: dict[str, str]
    """The text of each column that the table has, without spaces at its ends."""
    overflows: bool
    """Whether there is text past the last header, as when a cell holds a delimiter and has no quotes."""
    decimal_comma: bool

    def __str__(self) -> str:
        return f"{self.path}, row {self.line}"

    def number(self, column: str) -> float | None:
        text = unicodedata.normalize("NFKC", self.cells[column]).removeprefix("'").replace("\u2212", "-")
        text = re.sub(r"(?<=[0-9]) (?=[0-9]{3}\b)", "", text)
        text = text.replace(",", ".") if self.decimal_comma else text
        return float(text) if re.fullmatch(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]{1,2})?", text) else None

    def check_width(self) -> None:
        if self.overflows:
            raise InputError(f"{self}: has more cells than the header. Put double quotes around text with a comma.")


def read_table(path: Path, required: Columns, optional: Columns | None = None) -> list[Row]:
    """The rows under the first header that has every required column.

    Title rows, empty rows and repeats of the header are skipped. A CSV file may use any of DELIMITERS, and a decimal
    comma where the delimiter is not a comma. In a workbook, the first sheet that has the header is read.
    """
    lacking = list(required)
    for delimiter, lines in _readings(path):
        for _, header in islice(lines, MAX_TITLE_ROWS):
            names = [_plain(cell) for cell in header or ()]
            lacking = min(lacking, sorted(required.keys() - _places(names, required)), key=len)
            if not lacking:
                places = _places(names, {**required, **(optional or {})})
                return list(_rows(path, lines, names, places, delimiter))
    wanted = ", and one named ".join(" or ".join(required[column][:3]) for column in lacking)
    raise InputError(f"{path}: needs a column named {wanted}. Restore the header, or the whole file.")


def read_header(path: Path, is_known: Callable[[str], bool]) -> list[str]:
    """For a table whose columns are not known beforehand: the first row with a known name. Empty if there is none.

    A row with one cell is taken only if no wider row has such a name, since it may be a title.
    """
    candidates = []
    for _, lines in _readings(path):
        for line, cells in islice(lines, MAX_TITLE_ROWS):
            names = [cell.strip() for cell in cells or ()]
            if any(map(is_known, names)) and not re.match("#.", names[0]):
                filled = sum(map(bool, names))
                only_a_title = filled == 1 and (names[0] != "" or len(names) > 2)
                candidates.append(((only_a_title, line, -filled), names))
    return min(candidates)[1] if candidates else []


def _plain(header: str) -> str:
    return re.sub(r"[\W_]+", "", header.casefold())


def _places(names: list[str], columns: Columns) -> dict[str, int]:
    """The index in the header row of each column that it has."""
    places = {}
    for column, headers in columns.items():
        if matches := [name for name in map(_plain, headers) if name in names]:
            places[column] = names.index(matches[0])
    return places


def _rows(
    path: Path, lines: Iterable[_Line], names: list[str], places: dict[str, int], delimiter: str
) -> Iterator[Row]:
    if twice := [names[place] for place in places.values() if names.count(names[place]) > 1]:
        raise InputError(f"{path}: has two columns named {twice[0]}. Keep one.")
    width = max(place for place, name in enumerate(names) if name) + 1
    for count, (line, written) in enumerate(lines):
        if count >= MAX_ROWS:
            raise InputError(f"{path}: has more than the limit of {MAX_ROWS:,} rows. Check that it is the right file.")
        if written is None:
            raise InputError(f"{path}, row {line}: a quote is not closed where its cell ends. Mend the row's quotes.")
        texts = [cell.strip() for cell in written] + [""] * width
        cells = {column: texts[place] for column, place in places.items()}
        repeats_header = all(_plain(texts[place]) == names[place] for place in places.values())
        if any(cells.values()) and not repeats_header:
            overflows = bool(delimiter) and any(texts[width:])
            yield Row(path, line, cells, overflows, decimal_comma=delimiter != ",")


def _readings(path: Path) -> Iterator[tuple[str, Iterator[_Line]]]:
    """Each way to see the file as rows, with its delimiter. A workbook has none, and one reading for each sheet."""
    if path.suffix.lower() in (".xls", ".ods"):
        raise InputError(f"{path}: this format is not read. Save it as .xlsx or .csv.")
    if path.suffix.lower() == ".xlsx":
        yield from (("", iter(sheet)) for sheet in _sheets(path))
        return
    text = read_text(path)
    for delimiter in DELIMITERS:
        yield delimiter, _csv_lines(text, delimiter)


def _csv_lines(text: str, delimiter: str) -> Iterator[_Line]:
    # Only the strict reader notices a lost quote, and it would refuse a space after a closing one.
    text = re.sub(rf'(?m)(^|[{delimiter}]) *+("[^"]*+(?:""[^"]*+)*+") *', r"\1\2", text)
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    while True:
        line = reader.line_num + 1
        try:
            yield line, next(reader)
        except StopIteration:
            return
        except csv.Error:
            yield line, None


def _sheets(path: Path) -> list[list[_Line]]:
    import openpyxl

    content = io.BytesIO(read_bytes(path, MAX_TEXT_BYTES))
    sheets = []
    try:
        if sum(member.file_size for member in zipfile.ZipFile(content).infolist()) > MAX_TEXT_BYTES:
            raise ValueError(f"it unpacks to more than the limit of {MAX_TEXT_BYTES // 2**20} MiB")
        # openpyxl warns of styles and extensions that it drops. None of them holds a value.
        with warnings.catch_warnings(action="ignore"):
            for sheet in openpyxl.load_workbook(content, read_only=True, data_only=True).worksheets:
                sheet.reset_dimensions()
                rows = enumerate(sheet.iter_rows(values_only=True), 1)
                lines: list[_Line] = [
                    (line, ["" if cell is None else str(cell) for cell in row[:MAX_COLUMNS]])
                    for line, row in islice(rows, 2**20)
                    if row
                ]
                sheets.append((sheet.sheet_state != "visible", lines))
    except Exception as error:  # A damaged workbook raises whatever its zip, XML or cell parser does.
        raise InputError(f"{path}: cannot be read as a workbook ({error}). Download or save it again.") from error
    return [lines for _, lines in sorted(sheets, key=lambda sheet: sheet[0])]
