"""Per scan: preprocess, check, predict, map, report."""

from __future__ import annotations

import logging

from ..api import Outcome
from ..cohort_choice import choose_target
from ..errors import UsageError
from ..jobs import failures, process
from ..model_choice import DEFAULT_MODEL, open_classifier
from ..models.card import RESEARCH_ONLY
from ..models.storage import ModelFolder
from ..outputs.folder import choose_recipe
from ..outputs.names import FolderFiles, Stage
from ..outputs.provenance import record_run
from ..preprocessing.schedule import place
from ..reports.subject import write_subject_pages
from ..session import Session
from .start import start
from .summary import finish

log = logging.getLogger(__name__)


def run(session: Session) -> Outcome:
    request = session.request
    reference = request.model or (None if request.preprocess_only else DEFAULT_MODEL)
    model = open_classifier(reference, request) if reference else None
    if model and request.method not in (None, model.description.method):
        raise UsageError(
            f"{reference} is a {model.description.method} model. Give another --model."
        )
    scans = choose_target(request, model.description if model else None)
    recipe = choose_recipe(request, model)
    placed = place(session, scans, recipe)
    if preview := start(session, recipe, placed):
        return preview

    models: dict[Stage, ModelFolder] = {}
    if model and not request.preprocess_only:
        models["unadapted"] = model
        log.info("The model predicts %s. %s", model.description.predicts, RESEARCH_ONLY)
    results = process(session, placed, models, "Scans")
    record_run(request.out, placed, models.get("unadapted"), reference=reference)
    write_subject_pages(request.out, sorted({scan.participant for scan in scans}))
    page = FolderFiles(request.out).page(scans[0].participant)
    return finish(request.out, placed, failures(placed, results), results, report=page)
