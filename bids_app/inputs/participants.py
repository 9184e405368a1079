"""One column of participants.tsv or the sessions tables, for the scans that are asked about."""

from __future__ import annotations

import logging
import re
from collections.abc import Sequence
from pathlib import Path

from ..errors import DataError, MissingInputError, listing
from .scan import Scan
from .tables import TableError, is_missing, plain, read_rows

log = logging.getLogger(__name__)
PARTICIPANT_HEADERS = ("participant_id", "participant-id", "participantid", "participant")
Key = tuple[str, str | None]


class NoSuchColumnError(DataError):
    """The tables can be read, and none has the column."""


def bare(label: str, prefix: str = "sub") -> str:
    return re.sub(rf"(?i)^{prefix}-", "", label.strip())


def read_column(root: Path, column: str, scans: Sequence[Scan]) -> list[str | None]:
    """Each scan's value as text, or None. A session's own value comes before its person's."""
    people = {scan.entities["sub"] for scan in scans}
    with_sessions = sorted({scan.participant for scan in scans if scan.session})
    tables: dict[Path, str | None] = {root / "participants.tsv": None, root / "sessions.tsv": None}
    tables |= {root / sub / f"{sub}_sessions.tsv": bare(sub) for sub in with_sessions}
    tables = {path: owner for path, owner in tables.items() if path.is_symlink() or path.exists()}
    if not tables:
        raise MissingInputError(f"{root} has no participants.tsv to read {column!r} from.")
    values: dict[Key, str | None] = {}
    offered: dict[str, None] = {}
    for path, owner in tables.items():
        header, rows = _header_and_rows(path, owner)
        offered |= dict.fromkeys(filter(None, header))
        if plain(column) in map(plain, header):
            values |= _values(path, header, rows, column, owner, people)
    if plain(column) not in map(plain, offered):
        raise NoSuchColumnError(
            f"{next(iter(tables))} has no column {column!r}. It has {listing(list(offered), 30)}."
        )
    keys = ((scan.entities["sub"], scan.entities.get("ses")) for scan in scans)
    return [values.get(key) or values.get((key[0], None)) for key in keys]


def report_unmatched(root: Path, scans: Sequence[Scan]) -> None:
    """Name the people who are in participants.tsv or on disk, and not in both."""
    path = root / "participants.tsv"
    if not path.exists():
        return
    header, rows = _header_and_rows(path, None)
    index = _participant_column(header)
    listed = {bare(row[index]).casefold(): row[index] for row in rows if index is not None}
    scanned = {scan.entities["sub"].casefold(): scan.participant for scan in scans}
    if absent := [name for key, name in scanned.items() if key not in listed]:
        log.warning("%s has no row for %s.", path, listing(absent))
    if unused := [name for key, name in listed.items() if key and key not in scanned]:
        log.info("%s lists %d with no scan in use: %s.", path, len(unused), listing(unused))


def _participant_column(header: Sequence[str]) -> int | None:
    return next((i for i, name in enumerate(header) if plain(name) in PARTICIPANT_HEADERS), None)


def _header_and_rows(path: Path, owner: str | None) -> tuple[list[str], list[list[str]]]:
    rows = read_rows(path)
    for number, row in enumerate(rows):
        if _participant_column(row) is not None or (owner and "session_id" in map(plain, row)):
            return row, [each + [""] * (len(row) - len(each)) for each in rows[number + 1 :]]
    raise TableError(path, f"no row has the heading {'session_id' if owner else 'participant_id'}")


def _values(
    path: Path,
    header: list[str],
    rows: list[list[str]],
    column: str,
    owner: str | None,
    people: set[str],
) -> dict[Key, str | None]:
    names = [plain(name) for name in header]
    wanted = [i for i, name in enumerate(names) if name == plain(column)]
    participant = _participant_column(header)
    session = names.index("session_id") if "session_id" in names else None
    by_case = {person.casefold(): person for person in people}
    by_number = {person.lstrip("0"): person for person in people if person.isdigit()}
    values: dict[Key, str | None] = {}
    renumbered = {}
    for row in rows:
        typed = owner or bare(row[participant or 0])
        person = typed if typed in people else by_case.get(typed.casefold())
        if person is None:
            if match := by_number.get(typed.removesuffix(".0").lstrip("0")):
                renumbered[match] = typed
            continue
        if any(row[len(header) :]):
            raise TableError(
                path, f"the row of sub-{person} has more cells than there are headings"
            )
        visit = None if session is None or is_missing(row[session]) else bare(row[session], "ses")
        key = (person, visit)
        for value in (row[index] for index in wanted):
            known = values.setdefault(key, None)
            if known and not is_missing(value) and plain(known) != plain(value):
                raise TableError(
                    path, f"sub-{person} has both {known!r} and {value!r} for {column}; keep one"
                )
            values[key] = known or (None if is_missing(value) else value)
    for person in sorted(renumbered.keys() - {person for person, _ in values}):
        raise TableError(
            path,
            f"the ID {renumbered[person]} is not sub-{person}; a spreadsheet may have dropped its "
            "zeros, so write the IDs with sub-",
        )
    return values
