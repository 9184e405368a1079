"""Compare methods. The only level that reads a target's labels: to stratify folds, and to score."""

from __future__ import annotations

import logging
import shutil
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..api import Outcome
from ..cohort_choice import Source, choose_source, choose_target, has_source, model_kind
from ..errors import DataError, UsageError, listing
from ..evaluation.entries import Entry, choose_entries
from ..inputs.labels import found, label_key, parse_classes
from ..inputs.participants import read_column
from ..inputs.scan import Scan
from ..jobs import failures, process
from ..model_choice import choose_init
from ..models.description import UNKNOWN
from ..models.grid import Array
from ..models.storage import ModelFolder
from ..outputs.folder import choose_recipe
from ..outputs.names import FolderFiles
from ..outputs.provenance import record_run
from ..preprocessing.schedule import Placed, place
from ..reports.evaluation import write_evaluation_page
from ..request import Request
from ..session import Session
from .start import start
from .summary import finish, from_source

log = logging.getLogger(__name__)


def run(session: Session) -> Outcome:
    request = session.request
    if request.model:
        raise UsageError("evaluate trains its own models. Drop --model.")
    with_source = has_source(request)
    if not with_source and request.folds == 1:
        raise UsageError("--folds 1 needs a source. Give --source-dir or --target-sites.")
    if request.slurm and not request.work_dir:
        raise UsageError("--slurm needs a --work-dir that every node can reach.")
    scans = choose_target(request, None) if with_source else None
    source = choose_source(request, None, scans)
    labels = _target_labels(request, scans, source) if scans else np.array(source.numbers)
    scans = scans or source.scans
    if any(label_key(each.partition("=")[0]) == UNKNOWN for each in request.target_classes):
        session = replace(session, request=replace(request, open_set=True))
    _check_scorable(request, scans, labels)
    entries, init = choose_entries(session, model_kind(scans)), choose_init(request)
    recipe = choose_recipe(request, None)
    targets = place(session, scans, recipe)
    sources = place(session, source.scans, recipe, source=True) if with_source else []
    log.info("%d entries, each %d x %d times.", len(entries), _repeats(request), request.folds)
    runs = len(entries) * _repeats(request)
    if preview := start(session, recipe, targets, sources, entries[0].settings, runs):
        return preview

    process(session, targets, {}, "Preprocessing")
    process(session, sources, {}, "Preprocessing the source")
    rows, failed = _compare(session, entries, source, sources, targets, labels, init)
    report = write_evaluation_page(request.out)
    return replace(finish(request.out, targets, failed, report=report), predictions=rows)


def _repeats(request: Request) -> int:
    return request.repeats or (1 if request.folds == 1 else 5)


def _target_labels(request: Request, scans: Sequence[Scan], source: Source) -> Array:
    """Each scan's class among the source's, one past them for unknown, or -1 for not scored."""
    column = request.target_label_column or source.column
    texts = read_column(request.root, column, scans)
    if request.target_classes:
        classes = parse_classes(request.target_classes, texts)
        places = {label_key(name): n for n, name in enumerate((*source.classes.names, UNKNOWN))}
        if strange := [name for name in classes.names if label_key(name) not in places]:
            raise UsageError(
                f"--target-classes names {listing(strange)}, and the source's classes are "
                f"{listing(source.classes.names)}. Map labels as CLASS=LABEL or {UNKNOWN}=LABEL."
            )
        if absent := sorted(classes.numbers.keys() - {label_key(text) for text in texts if text}):
            raise DataError(
                f"The target's {column} has no {listing(absent)}. It has {found(texts)}."
            )
        numbers = {key: places[label_key(classes.names[n])] for key, n in classes.numbers.items()}
        classes = replace(classes, numbers=numbers)
    else:
        classes = source.classes
    known = [
        None if scan.skipped else classes.number(t) for scan, t in zip(scans, texts, strict=True)
    ]
    if unscored := [text for text, number in zip(texts, known, strict=True) if number is None]:
        log.info("Adapted on and not scored: %s.", found(unscored))
    return np.array([-1 if number is None else number for number in known])


def _check_scorable(request: Request, scans: Sequence[Scan], labels: Array) -> None:
    people = {scan.participant: n for scan, n in zip(scans, labels, strict=True) if n >= 0}
    sizes = np.unique(list(people.values()), return_counts=True)[1]
    if not people:
        raise DataError(
            "No target label is one of the source's classes. Map them with --target-classes."
        )
    if sizes.min() < request.folds:
        raise DataError(
            f"The smallest class has {sizes.min()} people to score, too few for {request.folds} "
            "folds. Lower --folds."
        )


def _compare(
    session: Session,
    entries: Sequence[Entry],
    source: Source,
    sources: Sequence[Placed],
    targets: Sequence[Placed],
    labels: Array,
    init: ModelFolder | None,
) -> tuple[list[dict[str, Any]], dict[str, str]]:
    from ..evaluation.baselines import read_demographics, run_baselines
    from ..evaluation.data import Cohorts, cohorts_folder
    from ..evaluation.protocol import make_folds, run_entries
    from ..evaluation.tables import Evaluation, write_evaluation
    from ..models.statistics import DRAWS

    request, repeats = session.request, _repeats(session.request)
    cohorts = Cohorts(session, source, sources or targets, targets if sources else None)
    _, loaded, target = cohorts.load(entries[0])
    scans, labels = [targets[i].scan for i in target.kept], labels[target.kept]
    _check_scorable(request, scans, labels)
    count = len(loaded.cohort) if sources else None
    folds = make_folds(
        target.cohort.people, labels, count, request.folds, repeats, request.random_seed
    )
    outputs = run_entries(session, entries, folds, cohorts.data, init)
    shutil.rmtree(cohorts_folder(session))

    columns = [source.column, request.target_label_column or ""]
    theirs, ours = (
        read_demographics(each, columns) for each in ([source.scans[i] for i in loaded.kept], scans)
    )
    demographics = None if theirs is None or ours is None else (theirs, ours)
    classes = source.classes.names
    trivial = run_baselines(
        loaded.cohort.labels, len(classes), folds, demographics, request.random_seed
    )
    failed = failures(targets) | target.refused
    failed |= from_source(loaded.failures) if sources else loaded.failures
    evaluation = Evaluation(
        request,
        source.column,
        classes,
        scans,
        labels,
        folds,
        {(name, None): each for name, each in trivial.items()}
        | {(entry.method, entry.name): each for entry, each in zip(entries, outputs, strict=True)},
        [(each.scan, each.scan.skipped or failed.get(each.scan.title)) for each in targets],
    )
    rows = write_evaluation(FolderFiles(request.out), evaluation)
    methods = list(dict.fromkeys(entry.method for entry in entries))
    facts = {"methods": methods, "folds": request.folds, "repeats": repeats, "draws": DRAWS}
    record_run(request.out, [*targets, *sources], evaluation=facts | {"with_source": bool(sources)})
    return rows, failed
