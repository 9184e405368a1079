"""Which scans are the target, which are the source, and what the source's classes are."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from .digests import fingerprint
from .errors import DataError, NothingMatchedError, UsageError, listing
from .inputs.dataset import find_scans, infer_kind, kinds_present
from .inputs.labels import Classes, choose_classes, found, label_key, people_per_class
from .inputs.participants import NoSuchColumnError, read_column, report_unmatched
from .inputs.scan import Kind, Scan
from .inputs.selection import Selection
from .models.description import UNKNOWN, Description
from .outputs.files import read_json
from .request import Request

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Source:
    """The labelled scans, each with its class number and its site."""

    scans: list[Scan]
    numbers: list[int]
    sites: list[str]
    column: str
    classes: Classes

    @property
    def digest(self) -> str:
        people = [(scan.participant, scan.digest) for scan in self.scans]
        return fingerprint(people, self.numbers, self.sites, self.column, self.classes.names)


def model_kind(scans: Sequence[Scan]) -> str:
    """What a model sees of these scans."""
    return "connectome" if scans[0].kind == "dwi" else scans[0].kind


def dataset_name(root: Path) -> str:
    description = read_json(root / "dataset_description.json")
    name = description.get("Name") if isinstance(description, dict) else None
    return str(name or root.name)[:200]


def has_source(request: Request) -> bool:
    """With a model and no label column, `--target-sites` only selects."""
    split = request.target_sites and (request.label_column or request.source_sites)
    return bool(request.source_dir or split)


def choose_target(request: Request, model: Description | None) -> list[Scan]:
    """Reads the site column where asked to, and never a label."""
    scans = _find(request, request.root, Selection.of(request), model)
    return _at_sites(request, scans, request.target_sites) if request.target_sites else scans


def choose_source(
    request: Request, model: Description | None, target: Sequence[Scan] | None = None
) -> Source:
    """From `--source-dir` or BIDS_DIR's other sites; with no `target`, from BIDS_DIR itself."""
    column = request.label_column or (model.label if model else None)
    if column is None:
        raise UsageError(
            "Training needs --label-column, a column of the source's participants.tsv."
        )
    selection, root = Selection.of(request), request.root
    if target is not None:
        root = Path(request.source_dir or root).expanduser().resolve()
        in_sessions = any(root.glob("sub-*/ses-*"))
        selection = replace(selection, participants=(), sessions=selection.sessions * in_sessions)
    scans = _find(request, root, selection, model, target and model_kind(target))
    for scan in filter(lambda scan: scan.skipped, scans):
        log.info("Passed over the source's %s: %s.", scan.name, scan.skipped)
    scans = [scan for scan in scans if not scan.skipped]
    if not selection.participants:
        report_unmatched(root, scans)
    if request.source_sites:
        scans = _at_sites(request, scans, request.source_sites)
    elif request.target_sites and root == request.root:
        aside = {scan.participant for scan in _at_sites(request, scans, request.target_sites)}
        scans = [scan for scan in scans if scan.participant not in aside]
    if not scans:
        raise NothingMatchedError(f"No scan of {root} is left to be the source.")
    _check_apart(scans, target or ())
    labels = read_column(root, column, scans)
    classes = choose_classes(column, labels, request.classes or (model.classes if model else ()))
    if model:
        classes = _in_model_order(classes, model)
    if request.open_set and UNKNOWN in map(label_key, classes.names):
        raise UsageError(
            f"--open-set keeps the name {UNKNOWN} for itself. Rename it with --classes."
        )
    numbers = [classes.number(label) for label in labels]
    if left_out := [s.participant for s, n in zip(scans, numbers, strict=True) if n is None]:
        log.info(
            "%d source scans have no class and are left out: %s.", len(left_out), listing(left_out)
        )
    scans = [scan for scan, number in zip(scans, numbers, strict=True) if number is not None]
    known = [number for number in numbers if number is not None]
    counts = people_per_class(column, classes, scans, known)
    log.info("Source people: %s.", ", ".join(f"{name} {count}" for name, count in counts.items()))
    try:
        sites = [label_key(site or "") for site in read_column(root, request.site_column, scans)]
    except NoSuchColumnError:
        sites = [""] * len(scans)
    return Source(scans, known, sites, column, classes)


def _find(
    request: Request,
    root: Path,
    selection: Selection,
    model: Description | None,
    wanted: object = None,
) -> list[Scan]:
    takes = model.input.kind if model else wanted
    kind: Kind | None = request.input
    if takes == "connectome" and (kind is None or wanted):
        # Either side may bring matrices while the other brings diffusion scans.
        present = kinds_present(root, selection)
        order: list[Kind] = ["dwi", "connectome"] if kind == "dwi" else ["connectome", "dwi"]
        kind = next((each for each in order if each in present), order[0])
    elif kind is None and takes:
        kind = "t1w" if takes == "t1w" else "features"
    if model:
        atlas, measure = model.input.atlas, model.input.measure
        selection = replace(
            selection, atlas=selection.atlas or atlas, measure=selection.measure or measure
        )
        if kind and model.input.kind != {"dwi": "connectome"}.get(kind, kind):
            raise UsageError(
                f"The model takes {model.input.kind} input, not {kind}. Give another --model."
            )
    return find_scans(root, kind or infer_kind(root, selection), selection)


def _at_sites(request: Request, scans: Sequence[Scan], names: Sequence[str]) -> list[Scan]:
    sites = read_column(scans[0].root, request.site_column, scans)
    wanted = set(map(label_key, names))
    chosen = [
        scan for scan, site in zip(scans, sites, strict=True) if site and label_key(site) in wanted
    ]
    absent = [n for n in names if label_key(n) not in {label_key(site) for site in sites if site}]
    if not chosen or (absent and not request.participant_label):
        raise NothingMatchedError(
            f"No scan has {request.site_column} {listing(absent)}. There are: {found(sites)}."
        )
    return chosen


def _check_apart(source: Sequence[Scan], target: Sequence[Scan]) -> None:
    """A person on both sides would bring their label into training."""
    digests = {scan.digest for scan in target} - {""}
    people = {(scan.root, scan.participant) for scan in target}
    if shared := [
        s.participant for s in source if s.digest in digests or (s.root, s.participant) in people
    ]:
        raise DataError(
            f"The source and the target share scans or people: {listing(shared)}. Leave them out "
            "of one side."
        )


def _in_model_order(classes: Classes, model: Description) -> Classes:
    places = {label_key(name): place for place, name in enumerate(model.classes)}
    if places.keys() != set(map(label_key, classes.names)):
        raise DataError(
            f"The model's classes are {listing(model.classes)}, not {listing(classes.names)}. Map "
            "the source's labels onto them with --classes."
        )
    numbers = {key: places[label_key(classes.names[n])] for key, n in classes.numbers.items()}
    return Classes(model.classes, numbers)
