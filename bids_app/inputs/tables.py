"""The one reader of delimited text, as programs write it and as spreadsheets and people save it."""

from __future__ import annotations

import csv
import gzip
import io
import re
import zlib
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from charset_normalizer import from_bytes

from ..errors import DataError

MAX_BYTES = 100 * 2**20
MAX_CELLS = 10_000_000
DELIMITERS = "\t;,"
# But not a spreadsheet's error, such as #DIV/0!.
COMMENT = re.compile(r"#(?!N/A|[A-Z/0]+[!?])")
Rows = list[list[str]]


class TableError(DataError):
    """`cause` reads on from the file's name."""

    def __init__(self, path: Path, cause: str) -> None:
        super().__init__(path, cause)
        self.path, self.cause = path, cause

    def __str__(self) -> str:
        return f"{self.path}: {self.cause}."


def read_text(path: Path) -> str:
    if path.is_symlink() and not path.exists():
        raise TableError(path, "it is a link to a file that is not here; run `datalad get`")
    try:
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as stream:
            content = stream.read(MAX_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise TableError(path, f"it cannot be read ({error}); copy it again") from error
    if len(content) > MAX_BYTES or sum(map(content.count, b"\t;, \n")) > MAX_CELLS:
        raise TableError(
            path, f"it is past the limit of {MAX_BYTES // 2**20} MB and {MAX_CELLS:,} cells"
        )
    text = from_bytes(content, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1).best()
    if text is None or "\0" in str(text):
        raise TableError(path, "it is not a text table; save it as tab-separated UTF-8")
    return str(text).lstrip("\ufeff")


def read_rows(path: Path) -> Rows:
    """Trimmed cells, without empty rows and # comments. Rows keep their own lengths."""
    lines = [line for line in io.StringIO(read_text(path), None) if not COMMENT.match(line)]
    sample = [line for line in lines if line.strip()][:50]
    if not sample:
        raise TableError(path, "it is empty")
    delimiter = _delimiter(sample)
    if delimiter == " ":
        lines = [line.strip() for line in lines]
    try:
        parsed = list(csv.reader(lines, delimiter=delimiter, skipinitialspace=True))
    except csv.Error as error:
        raise TableError(path, f"it is not a table ({error}); check its quotation marks") from error
    if any("\n" in cell and delimiter in cell for row in parsed for cell in row):
        raise TableError(path, "a quotation mark is opened and not closed, which swallows rows")
    return [row for cells in parsed if any(row := [cell.strip() for cell in cells])]


def _delimiter(lines: Sequence[str]) -> str:
    """The first that half of the lines have. Spaces, where commas only mark decimals."""
    found = next((d for d in DELIMITERS if 2 * sum(d in line for line in lines) >= len(lines)), " ")
    decimal = all(re.search(r"\d +-?\d+,\d+\s*$", line) for line in lines[-3:])
    return " " if found == "," and decimal else found


def squared(rows: Rows) -> Rows:
    """The rows padded to one length, without the columns that are empty all the way down."""
    width = max(map(len, rows), default=0)
    padded = [row + [""] * (width - len(row)) for row in rows]
    used = [column for column in range(width) if any(row[column] for row in padded)]
    return padded if len(used) == width else [[row[column] for column in used] for row in padded]


def without_titles(rows: Rows) -> Rows:
    """From the first row that is about as full as the table's rows are."""
    filled = [sum(map(bool, row)) for row in rows]
    usual = Counter(filled).most_common(1)[0][0]
    start = next(i for i, count in enumerate(filled) if count >= min(usual, max(2, usual // 2)))
    return rows[start:]


def plain(name: str) -> str:
    """A header or label as it is compared: letter case and spacing do not count."""
    return re.sub(r"[\s_]+", "_", name.strip()).casefold()


def is_missing(cell: str) -> bool:
    return cell.casefold() in ("", "n/a")
