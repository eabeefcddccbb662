"""Read a CSV manifest as spreadsheets save it. Every cell stays text.

The `csv` module finds the separator and parses. What is here is what it has no setting for: a title above
the header, spaces after a closing quote, and numbers whose comma or point could mean two things.
"""

import csv
import io
import re
from collections.abc import Iterable
from itertools import zip_longest

from faceindex.errors import InputError

_SEPARATORS = "\t;|,"  # A header with a comma and another of these has the comma inside a name.
_HEADER = re.compile(
    rf'^(?:.*[{_SEPARATORS}])?[^\S\n]*"? *path *"?[^\S\n]*(?:[{_SEPARATORS}].*)?$', re.I | re.M
)
_NO_SEPARATOR = "\x1f"
_THOUSANDS = re.compile(r"[+-]?[1-9]\d?[.,]\d{3}")  # No coordinate reaches 100,000.


def read_csv(data: bytes, url: str) -> tuple[list[str], list[list[str]], list[int], str]:
    """The header, the columns of trimmed cells, each row's line number, and the separator."""
    try:
        text = io.TextIOWrapper(io.BytesIO(data), encoding="utf-8-sig").read()
    except UnicodeDecodeError:
        raise InputError(f"{url} is neither Parquet nor UTF-8 text: save the manifest as CSV UTF-8") from None
    found = _HEADER.search(text)
    if not found:
        raise InputError(f"{url} has no header row with a 'path' column: it starts {text[:60]!r}")
    separator = _separator(found[0])
    # Strict parsing catches a quote left open, but would also refuse spaces after a closing one.
    body = re.sub(rf'((?:^|[{separator}]) *"(?:[^"]|"")*+") *', r"\1", text[found.start() :], flags=re.M)
    reader = csv.reader(io.StringIO(body), delimiter=separator, skipinitialspace=True, strict=True)
    above, rows = text.count("\n", 0, found.start()), {}
    try:
        for row in reader:
            rows[above + reader.line_num] = [cell.strip() for cell in row]
    except csv.Error as error:
        raise InputError(f"{url}: row {max(rows, default=above) + 1} has a stray quote ({error})") from None
    header = rows.pop(min(rows))
    rows = {line: cells for line, cells in rows.items() if any(cells) and cells != header}
    if line := next((line for line, cells in rows.items() if any(cells[len(header) :])), None):
        raise InputError(f"{url}: row {line} has more cells than the header: quote any {separator!r}")
    columns = list(zip_longest(header, *rows.values(), fillvalue=""))[: len(header)]
    return header, [list(column[1:]) for column in columns], list(rows), separator


def _separator(header: str) -> str:
    sniffer = csv.Sniffer()
    sniffer.preferred = list(_SEPARATORS)
    try:
        return sniffer.sniff(re.sub(r'"[^"]*"', "name", header), _SEPARATORS).delimiter
    except csv.Error:
        return _NO_SEPARATOR  # One column.


def decimal_mark(cells: Iterable[str], separator: str) -> str | None:
    """The decimal mark that a file's numbers show, or None if they leave it open."""
    for cell in cells:
        last = max(cell.rfind("."), cell.rfind(","))
        if last >= 0 and not _THOUSANDS.fullmatch(cell):
            return cell[last]
    return "." if separator == "," and not any("," in cell for cell in cells) else None


def parse_number(cell: str, mark: str | None) -> float:
    """A number with either decimal mark. ValueError says why it is none."""
    marks = re.findall(r"[.,]", cell)
    if _THOUSANDS.fullmatch(cell) and marks[0] != mark:
        raise ValueError("may have decimals or thousands: write it without a thousands separator")
    if len(set(marks)) == 2:
        cell = cell.replace(marks[0], "")
    try:
        return float(
            re.sub(r"(?<=\d)[ '’\xa0\u202f](?=\d{3}\b)", "", cell).replace(",", ".").replace("−", "-")
        )
    except ValueError:
        raise ValueError("is not a number") from None
