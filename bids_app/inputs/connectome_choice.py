"""Choosing one atlas and one measure where a scan has several."""

from __future__ import annotations

import re
from collections import defaultdict
from dataclasses import replace

from ..errors import NothingMatchedError, UsageError, listing
from .matrix_files import mat_contents
from .scan import Scan

ATLAS_KEYS = ("atlas", "seg")
MEASURE_KEYS = ("meas", "stat", "measure")
# What different writers call the same quantity.
SAME_MEASURE = {
    "pearsoncorrelation": "correlation",
    "pearson": "correlation",
    "radius2count": "count",
}


def spelling(name: str | None) -> str:
    return re.sub(r"[\W_]", "", name or "").casefold()


def same(first: str | None, second: str | None) -> bool:
    """Whether two names of an atlas, or of a measure, mean one thing."""
    ours, theirs = (SAME_MEASURE.get(key, key) for key in map(spelling, (first, second)))
    return ours == theirs


def choose_connectomes(files: list[Scan], atlas: str | None, measure: str | None) -> list[Scan]:
    """One matrix for each scan. One that has only others keeps its first, to be refused by name."""
    choices: dict[object, list[Scan]] = defaultdict(list)
    for file in files:
        varying = (*ATLAS_KEYS, *MEASURE_KEYS, "space", "desc")
        key = tuple(item for item in file.entities.items() if item[0] not in varying)
        choices[file.datatype, key] += _matrices(file)
    chosen: list[Scan] = []
    matched = False
    for options in choices.values():
        fitting = _narrowed(_narrowed(options, "atlas", atlas), "measure", measure)
        if len({(spelling(each.atlas), spelling(each.measure)) for each in fitting}) > 1:
            raise UsageError(
                f"{options[0].participant} has several connectomes: {describe(fitting)}. Choose "
                "with --connectome-atlas and --connectome-measure."
            )
        matched |= bool(fitting)
        chosen += fitting or options[:1]
    if chosen and not matched:
        raise NothingMatchedError(
            f"No connectome has atlas {atlas or 'any'} and measure {measure or 'any'}. There are: "
            f"{describe([each for options in choices.values() for each in options])}."
        )
    return chosen


def describe(scans: list[Scan]) -> str:
    pairs = (f"atlas {s.atlas or 'unnamed'} measure {s.measure or 'unnamed'}" for s in scans)
    return listing(sorted(set(pairs)), 20)


def _narrowed(options: list[Scan], field: str, wanted: str | None) -> list[Scan]:
    """Those with the very name; else another name for it; else no name at all."""
    if wanted is None:
        return options
    names = [(each, getattr(each, field)) for each in options]
    return (
        [each for each, name in names if spelling(name) == spelling(wanted)]
        or [each for each, name in names if same(name, wanted)]
        or [each for each, name in names if name is None]
    )


def _matrices(file: Scan) -> list[Scan]:
    if file.path.suffix != ".mat":
        atlas, measure = (
            next((file.entities[key] for key in keys if key in file.entities), None)
            for keys in (ATLAS_KEYS, MEASURE_KEYS)
        )
        return [replace(file, atlas=atlas, measure=measure)]
    return [replace(file, atlas=a, measure=m) for a, m in mat_contents(file.path)] or [file]
