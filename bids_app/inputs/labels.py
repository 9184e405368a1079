"""From the text in a label column to classes."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from ..errors import DataError, UsageError, listing
from ..models.description import MAX_CLASSES
from .scan import Scan
from .tables import plain

NUMBER = re.compile(r"[+-]?\d+([.,]\d+)?")
MOST_NUMBERED_CLASSES = 10


@dataclass(frozen=True)
class Classes:
    """`numbers` takes each label, as `label_key` spells it, to its place in `names`."""

    names: tuple[str, ...]
    numbers: dict[str, int]

    def number(self, label: str | None) -> int | None:
        return None if label is None else self.numbers.get(label_key(label))


def label_key(label: str) -> str:
    """Spreadsheets and pandas write the class 1 as 1.0."""
    return plain(re.sub(r"^([+-]?\d+)[.,]0+$", r"\1", label))


def parse_classes(arguments: Sequence[str], labels: Sequence[str | None]) -> Classes:
    """NAME or NAME=LABEL,LABEL for each class. A label that itself holds = is taken whole."""
    present = {label_key(label) for label in labels if label}
    names: list[str] = []
    numbers: dict[str, int] = {}
    for argument in arguments:
        name, merged, members = argument.partition("=")
        if label_key(argument) in present or not merged or not name:
            name, keys = argument, [label_key(argument)]
        else:
            keys = [label_key(member) for member in members.split(",")]
        if plain(name) in map(plain, names) or numbers.keys() & set(keys):
            raise UsageError(f"{argument!r} repeats a class or a label that is already given.")
        numbers |= dict.fromkeys(keys, len(names))
        names.append(name.strip())
    return Classes(tuple(names), numbers)


def found(labels: Sequence[str | None]) -> str:
    counts = Counter(label or "n/a" for label in labels).most_common()
    return listing([f"{label} ({count})" for label, count in counts], 12) or "nothing"


def choose_classes(column: str, labels: Sequence[str | None], wanted: Sequence[str]) -> Classes:
    """The classes of `--classes`, or else every label, in alphabetical order."""
    spellings: dict[str, Counter[str]] = defaultdict(Counter)
    for label in filter(None, labels):
        spellings[label_key(label)][label] += 1
    if wanted:
        classes = parse_classes(wanted, labels)
        if absent := sorted(classes.numbers.keys() - spellings.keys()):
            raise DataError(f"{column} has no label {listing(absent)}. It has {found(labels)}.")
        return classes
    keys = sorted(spellings)
    numeric = all(map(NUMBER.fullmatch, keys))
    if len(keys) > (MOST_NUMBERED_CLASSES if numeric else MAX_CLASSES) or (
        numeric and len(keys) > 3 and not all(key.lstrip("+-").isdigit() for key in keys)
    ):
        raise DataError(
            f"{column} looks continuous, with {len(keys)} different values: {found(labels)}. Add "
            "a column of classes, or name them with --classes."
        )
    names = [key if numeric else spellings[key].most_common(1)[0][0] for key in keys]
    return Classes(tuple(names), {key: number for number, key in enumerate(keys)})


def people_per_class(
    column: str, classes: Classes, scans: Sequence[Scan], numbers: Sequence[int]
) -> dict[str, int]:
    """Refuses a cohort that nothing could be learned from."""
    members = set(zip(numbers, (scan.participant for scan in scans), strict=True))
    sizes = Counter(number for number, _ in members)
    counts = {name: sizes[number] for number, name in enumerate(classes.names)}
    if not 2 <= len(counts) <= MAX_CLASSES or min(counts.values()) < 2:
        have = listing([f"{name} ({count})" for name, count in counts.items()], 12)
        raise DataError(
            f"Training needs two or more classes of at least two people with a usable scan, and "
            f"{column} has {have or 'no labels'}. Check the column, or choose with --classes."
        )
    return counts
