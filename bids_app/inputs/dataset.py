"""Finding a dataset's scans. Only the folders of the participants asked for are looked in."""

from __future__ import annotations

import logging
import os
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from ..errors import NothingMatchedError, UsageError, listing
from .connectome_choice import choose_connectomes
from .features import find_feature_rows
from .scan import Kind, Scan, parse_name
from .selection import Selection, entity_names

log = logging.getLogger(__name__)
ENDINGS: dict[Kind, re.Pattern[str]] = {
    "t1w": re.compile(r"_T1w\.nii(\.gz)?$", re.IGNORECASE),
    "dwi": re.compile(r"_dwi\.nii(\.gz)?$"),
    "connectome": re.compile(
        r"_((relmat|conmat|connectome|connectivity)(\.dense)?\.(tsv|csv|txt)(\.gz)?"
        r"|connectivity\.mat)$"
    ),
}
DATATYPES: dict[Kind, tuple[str, ...]] = {
    "t1w": ("anat",),
    "dwi": ("dwi",),
    "connectome": ("dwi", "func", "anat"),
}
OUR_MAPS = re.compile(r"_desc-(un)?adapted(Transferability|Saliency)_")


def find_scans(root: Path, kind: Kind, selection: Selection) -> list[Scan]:
    """In name order, with those that will be passed over marked as `skipped`."""
    if kind == "features":
        scans = [s for s in find_feature_rows(root) if selection.accepts(kind, s.entities)]
    else:
        scans = [s for s in _walk(root, kind, selection) if selection.accepts(kind, s.entities)]
        if kind == "connectome":
            scans = choose_connectomes(scans, selection.atlas, selection.measure)
        else:
            scans = [replace(scan, skipped=_reason_to_skip(scan)) for scan in scans]
        scans = _one_per_name(scans)
    if not scans:
        narrowed = selection.participants or selection.sessions or selection.filters
        raise NothingMatchedError(
            f"No {kind} input in {root} {'matches the selection' if narrowed else 'was found'}. "
            f"It has: {', '.join(kinds_present(root, Selection())) or 'no kind of input'}."
        )
    if absent := sorted(set(selection.participants) - {scan.entities["sub"] for scan in scans}):
        log.warning("No %s input for participant %s.", kind, listing(absent))
    if kind == "dwi":
        scans = _with_companions(scans, root, selection)
    return scans


def kinds_present(root: Path, selection: Selection) -> list[Kind]:
    kinds: list[Kind] = [kind for kind in ENDINGS if any(_walk(root, kind, selection))]
    return kinds or (["features"] if find_feature_rows(root) else [])


def infer_kind(root: Path, selection: Selection) -> Kind:
    """Tractography is slow and needs a T1w as well, so it has to be asked for."""
    kinds = [kind for kind in kinds_present(root, selection) if kind != "dwi"] or ["t1w"]
    if len(kinds) > 1:
        raise UsageError(f"{root} has both {' and '.join(kinds)} inputs. Choose one with --input.")
    return kinds[0]


def _entries(folder: Path) -> list[str]:
    try:
        return sorted(name for name in os.listdir(folder) if not name.startswith("."))
    except (FileNotFoundError, NotADirectoryError):
        return []
    except PermissionError:
        log.warning("%s may not be read, and is passed over.", folder)
        return []


def _walk(root: Path, kind: Kind, selection: Selection) -> Iterator[Scan]:
    asked = sorted(f"sub-{label}" for label in selection.participants if "/" not in label)
    for subject in asked if selection.participants else _entries(root):
        if not subject.startswith("sub-"):
            continue
        sessions = [name for name in _entries(root / subject) if name.startswith("ses-")]
        for session in ("", *sessions):
            place = {"sub": subject[4:], **({"ses": session[4:]} if session else {})}
            for datatype in DATATYPES[kind]:
                folder = root / subject / session / datatype
                for name in _entries(folder):
                    if ENDINGS[kind].search(name) and not OUR_MAPS.search(name):
                        entities = {**place, **parse_name(name)[0], **place}
                        yield Scan(root, folder / name, kind, entities, datatype)


def _reason_to_skip(scan: Scan) -> str | None:
    written, suffix = parse_name(scan.path.name)
    order = [key for key in entity_names().values() if key in written]
    if written != scan.entities or not all(written.values()) or suffix not in ("T1w", "dwi"):
        return "its name is not a BIDS name for the folder it is in; rename it"
    if order != [key for key in written if key in order]:
        return f"its entities are out of order; rename it in the order {', '.join(order)}"
    if written.get("part", "mag") != "mag":
        return f"it is a {written['part']} image, not a magnitude image"
    if "ce" in written:
        return "it is contrast-enhanced"
    return None


def _one_per_name(scans: list[Scan]) -> list[Scan]:
    """Files that differ only in space, desc or ending would share their outputs' names."""
    rivals = defaultdict(list)
    for scan in scans:
        if not scan.skipped:
            rivals[scan.datatype, scan.stem].append(scan)

    def derived(scan: Scan) -> tuple[bool, bool]:
        return "space" in scan.entities, "desc" in scan.entities

    def resolved(scan: Scan) -> Scan:
        others = [each for each in rivals[scan.datatype, scan.stem] if each is not scan]
        better = next((each for each in others if derived(each) <= derived(scan)), None)
        if scan.skipped or better is None:
            return scan
        return replace(scan, skipped=f"{better.path.name} is the same scan; keep or select one")

    return [resolved(scan) for scan in scans]


def _with_companions(scans: list[Scan], root: Path, selection: Selection) -> list[Scan]:
    """Give each diffusion scan its gradient tables and the T1w of its session, or its person."""
    anatomies = defaultdict(list)
    for scan in _walk(root, "t1w", selection):
        if not _reason_to_skip(scan) and replace(selection, sessions=()).accepts(
            "t1w", scan.entities
        ):
            anatomies[scan.participant].append(scan)

    def companions(scan: Scan) -> tuple[Path, ...]:
        own = sorted(anatomies[scan.participant], key=lambda t1w: t1w.session != scan.session)
        tables = [_inherited(scan, ending) for ending in (".bval", ".bvec")]
        return (*filter(None, tables), *(t1w.path for t1w in own[:1]))

    return [replace(scan, companions=companions(scan)) for scan in scans]


def _inherited(scan: Scan, ending: str) -> Path | None:
    """The nearest, then most specific, file that applies by BIDS's inheritance principle."""
    for folder in scan.path.parents[: len(scan.path.relative_to(scan.root).parts)]:
        names = [name for name in _entries(folder) if name.endswith(f"dwi{ending}")]
        fitting = [name for name in names if parse_name(name)[0].items() <= scan.entities.items()]
        if fitting:
            return folder / max(fitting, key=len)
    return None
