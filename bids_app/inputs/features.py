"""The one reader of measures: FreeSurfer's stats files and tables, or any numeric table."""

from __future__ import annotations

import logging
import math
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from ..errors import listing
from ..models.description import MAX_FEATURES, InputSpec
from ..models.grid import Array
from .numbers import is_number, parse_numbers
from .participants import bare
from .scan import Scan
from .tables import TableError, is_missing, plain, read_rows, read_text, squared, without_titles

log = logging.getLogger(__name__)
TABLE = re.compile(
    r"(?i)(?!participants|sessions|samples|readme|licen[cs]e|changes)\w.*\.(tsv|csv|txt)(\.gz)?"
)
ID_HEADERS = ("participant_id", "participant", "subject_id", "subject", "id")
FREESURFER_ID = re.compile(r"measure:.*|[lr]h\.\w+(\.\w+)+")
NO_PERSON = re.compile(r"(?i)\W+|totals?|sum|mean|average|median|sd")
CORTEX_COLUMNS = {"SurfArea": "area", "GrayVol": "volume", "ThickAvg": "thickness"}
MOST_MISSING = 0.1
Row = tuple[str, Path, dict[str, float]]


def find_feature_rows(root: Path) -> list[Scan]:
    """One scan for each person and session, from the top folder's tables or else stats files."""
    tables = [path for path in sorted(root.iterdir()) if TABLE.fullmatch(path.name)]
    rows = [row for path in tables for row in _table_rows(path)] or list(_stats_rows(root))
    merged: dict[tuple[str, ...], dict[str, float]] = defaultdict(dict)
    first: dict[tuple[str, ...], Path] = {}
    for identifier, path, values in rows:
        key = tuple(
            re.split(r"(?i)_ses-", bare(identifier.rstrip("/").rpartition("/")[2]), maxsplit=1)
        )
        first.setdefault(key, path)
        for name, value in values.items():
            known = merged[key].setdefault(name, value)
            if math.isnan(known):
                merged[key][name] = value
            elif not math.isnan(value) and not math.isclose(known, value, rel_tol=1e-4):
                raise TableError(path, f"{identifier} has both {known:g} and {value:g} for {name}")
        if len(merged[key]) > MAX_FEATURES:
            raise TableError(path, f"it takes the columns past the limit of {MAX_FEATURES:,}")
    return [
        Scan(
            root,
            first[key],
            "features",
            dict(zip(("sub", "ses"), key, strict=False)),
            "anat",
            values=values,
        )
        for key, values in sorted(merged.items())
    ]


def conform_values(scan: Scan, spec: InputSpec) -> tuple[Array, list[str]]:
    """A row's values in the model's column order, with NaN for gaps, and notes on it."""
    values = np.array([(scan.values or {}).get(name, np.nan) for name in spec.names])
    missing = [name for name, value in zip(spec.names, values, strict=True) if np.isnan(value)]
    if len(missing) > MOST_MISSING * len(values):
        raise TableError(
            scan.path,
            f"{scan.participant} lacks {len(missing)} of the model's {len(values)} measures "
            f"({listing(missing, 3)}); at most {MOST_MISSING:.0%} may be missing",
        )
    return values, [f"Filled in with the source's mean: {listing(missing)}."] * bool(missing)


def measure_name(heading: str) -> str:
    """FreeSurfer's versions and tools spell one measure differently."""
    name = plain(heading).replace("-", "_").replace("&", "_and_").removesuffix("_proper")
    return "etiv" if name in ("estimatedtotalintracranialvol", "intracranialvol") else name


def _table_rows(path: Path) -> Iterator[Row]:
    header, *rows = squared(without_titles(read_rows(path)))
    names = [plain(name) for name in header]
    identifier = _id_column(path, names, rows)
    session = names.index("session_id") if "session_id" in names else None
    rows = [
        row
        for row in rows
        if row != header
        and not is_missing(row[identifier])
        and not NO_PERSON.fullmatch(row[identifier])
    ]
    numeric = [
        column
        for column in range(len(header))
        if column not in (identifier, session)
        and 2 * sum(is_number(row[column]) for row in rows) > len(rows)
    ]
    if not numeric:
        log.info("%s has no column of numbers, and is passed over.", path)
        return
    if all(is_number(header[column]) for column in numeric) and header[0].startswith("sub-"):
        raise TableError(path, "it has no row of headings")
    if unnamed := [column + 1 for column in numeric if not header[column]]:
        raise TableError(path, f"column {unnamed[0]} has no heading; name or delete it")
    measures = [measure_name(header[column]) for column in numeric]
    numbers = parse_numbers(path, [[row[column] for column in numeric] for row in rows])
    for row, values in zip(rows, numbers.tolist(), strict=True):
        name = row[identifier]
        if session is not None and not is_missing(row[session]):
            name += f"_ses-{bare(row[session], 'ses')}"
        if not re.fullmatch(r"[^/\0]{1,100}", name.rstrip("/").rpartition("/")[2]):
            raise TableError(path, f"{name[:40]!r} cannot be a participant's ID")
        if len(set(measures)) == len(measures):
            yield name, path, dict(zip(measures, values, strict=True))
        else:
            yield from ((name, path, dict([pair])) for pair in zip(measures, values, strict=True))


def _id_column(path: Path, names: list[str], rows: list[list[str]]) -> int:
    """The one headed as IDs are, else one of sub- labels, else the first."""
    headed = [names.index(name) for name in ID_HEADERS if name in names]
    headed += [place for place, name in enumerate(names) if FREESURFER_ID.fullmatch(name)]
    labelled = [place for row in rows[:1] for place, cell in enumerate(row) if "sub-" in cell]
    column = next(iter(headed + labelled), 0)
    if any(re.fullmatch(r"-?\d+[.,]\d+", row[column]) for row in rows):
        raise TableError(path, "it has no column of IDs; add one called participant_id")
    return column


def _stats_rows(root: Path) -> Iterator[Row]:
    """Named as asegstats2table and aparcstats2table name them."""
    for pattern in ("aseg.stats", "?h.aparc.stats"):
        for path in sorted(root.glob(f"*/stats/{pattern}")):
            if not path.parts[-3].startswith("fsaverage"):
                try:
                    yield path.parts[-3], path, _read_stats(path)
                except (TableError, ValueError, KeyError) as error:
                    log.warning("%s is not a whole FreeSurfer stats file (%s).", path, error)
                    yield path.parts[-3], path, {}


def _read_stats(path: Path) -> dict[str, float]:
    hemisphere = None if path.name == "aseg.stats" else path.name[:2]
    columns: list[str] = []
    values: dict[str, str] = {}
    for line in read_text(path).splitlines():
        if line.startswith("# ColHeaders"):
            columns = line.split()[2:]
        elif line.startswith("# Measure"):
            fields = [field.strip() for field in line.split(",")]
            name, value = fields[1].split()[0], fields[-2]
            if hemisphere is None:
                values[name] = value
            elif kind := {"WhiteSurfArea": "area", "MeanThickness": "thickness"}.get(name):
                values[f"{hemisphere}_{name}_{kind}"] = value
        elif line.strip() and not line.startswith("#"):
            row = dict(zip(columns, line.split(), strict=True))
            if hemisphere is None:
                values[row["StructName"]] = row["Volume_mm3"]
            else:
                for column, kind in CORTEX_COLUMNS.items():
                    values[f"{hemisphere}_{row['StructName']}_{kind}"] = row[column]
    return {measure_name(name): float(value) for name, value in values.items()}
