"""Adapt a model to the whole cohort, with its source scans or from its folder alone."""

from __future__ import annotations

import logging
from dataclasses import dataclass, replace

from ..api import Outcome
from ..cohort_choice import (
    Source,
    choose_source,
    choose_target,
    dataset_name,
    has_source,
    model_kind,
)
from ..digests import fingerprint
from ..errors import DataError, UsageError
from ..jobs import failures, process
from ..model_choice import (
    DEFAULT_MODEL,
    choose_init,
    choose_method,
    choose_settings,
    open_classifier,
)
from ..models.card import RESEARCH_ONLY
from ..models.settings import Settings
from ..models.storage import ModelFolder, open_model
from ..outputs.files import read_json, write_json, write_table
from ..outputs.folder import choose_recipe, finished_model
from ..outputs.names import FolderFiles, sidecar
from ..outputs.provenance import model_last_used, record_run
from ..outputs.results import prediction_columns, table_sidecar
from ..outputs.training_log import write_training_log
from ..preprocessing.schedule import Placed, place
from ..reports.group import save_group_results, write_group_page
from ..reports.subject import write_subject_pages
from ..request import Request
from ..session import Session
from .start import start
from .summary import finish, from_source

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Plan:
    """Without a `given` model, one is trained on the `source` first. `key` names the result."""

    given: ModelFolder | None
    init: ModelFolder | None
    method: str
    settings: Settings
    source: Source | None
    sources: list[Placed]
    targets: list[Placed]
    key: str


def run(session: Session) -> Outcome:
    request, files = session.request, FolderFiles(session.request.out)
    given = _given_model(request)
    scans = choose_target(request, given.description if given else None)
    kind = model_kind(scans)
    method = choose_method(request, kind, given, has_source(request))
    source = (
        choose_source(request, given.description if given else None, scans)
        if has_source(request)
        else None
    )
    settings, init = choose_settings(session, method, kind, given), choose_init(request)
    recipe = choose_recipe(request, given)
    targets = place(session, scans, recipe)
    key = fingerprint(
        "group",
        given and given.digest,
        init and init.digest,
        source and source.digest,
        [(scan.participant, scan.digest) for scan in scans if not scan.skipped],
        targets[0].settings,
        method,
        settings,
        request.random_seed,
        request.open_set,
        session.config.sections.card,
    )
    adapted = finished_model(request, key)
    if not (files.source_model.exists() and files.log("group.json").exists()):
        adapted = None
    sources = place(session, source.scans, recipe, source=True) if source and not adapted else []
    if preview := start(session, recipe, targets, sources, None if adapted else settings):
        return preview

    process(session, targets, {}, "Preprocessing")
    if adapted is None:
        if any(each.task for each in sources):
            log.info("Preprocessed source scans are kept in %s.", session.work)
        process(session, sources, {}, "Preprocessing the source")
        adapted = _adapt(
            session, Plan(given, init, method, settings, source, sources, targets, key)
        )
    unadapted = open_model(files.source_model)
    assert adapted.description.adaptation is not None
    if reason := adapted.description.adaptation.reason:
        log.warning("The model was not adapted. %s", reason)
    log.info("The model predicts %s. %s", adapted.description.predicts, RESEARCH_ONLY)

    targets = [replace(each, task=None) for each in targets]
    results = process(session, targets, {"unadapted": unadapted, "adapted": adapted}, "Predicting")
    table = files.table("group_predictions")
    columns = [*prediction_columns(adapted.description.classes), "stage", "adaptation_applied"]
    write_table(table, columns, (result.row() for result in results))
    write_json(sidecar(table), table_sidecar(results[0].model))
    record_run(request.out, [*targets, *sources], unadapted, adapted)
    save_group_results(request.out, targets, results)
    write_group_page(request.out)
    write_subject_pages(request.out, sorted({scan.participant for scan in scans}))
    failed = failures(targets, results) | from_source(
        read_json(files.log("group.json"))["source_failures"]
    )
    return finish(request.out, targets, failed, results, files.model, files.page("group"))


def _given_model(request: Request) -> ModelFolder | None:
    if request.model:
        return open_classifier(request.model, request)
    if has_source(request):
        return None
    if request.label_column:
        raise UsageError(
            "--label-column needs --source-dir or --target-sites. No target label is read."
        )
    reference, digest = model_last_used(request.out) or (DEFAULT_MODEL, None)
    model = open_classifier(reference, request)
    if digest not in (None, model.digest):
        raise DataError(f"{reference} has changed since it was used here. Name one with --model.")
    return model


def _adapt(session: Session, plan: Plan) -> ModelFolder:
    from ..cohorts import load_cohort, stripped_share
    from ..compute import training
    from ..models.adaptation import adapt_model
    from ..models.fitting import train_model
    from ..models.weights import load_model
    from ..reports.group_figures import summarise_cohort
    from ..source_model import copy_model, describe_model, install_model, load_source

    request, files, given = session.request, FolderFiles(session.request.out), plan.given
    spec = given.description.input if given else None
    source = None
    if plan.source:
        source = load_source(session, plan.source, plan.sources, plan.settings, spec)
    spec = source.spec if source else spec
    assert spec is not None
    target = load_cohort(session, plan.targets, spec, plan.settings.grid)
    init = plan.init.path if plan.init else None
    with training(session, fingerprint(plan.key, target.kept, source and source.kept)) as trainer:
        if given:
            model = load_model(given, trainer.device)
        else:
            assert source is not None
            description = describe_model(
                session, plan.method, plan.settings, spec, plan.sources, plan.source
            )
            model = train_model(description, source.cohort, trainer, init)
        adapted = adapt_model(
            model.as_method(plan.method, plan.settings),
            target.cohort,
            source.cohort if source else None,
            trainer,
            dataset_name(request.root),
            init,
            request.open_set,
        )
        adapted.describe(request=plan.key)
        summary = summarise_cohort(
            files,
            (model, adapted),
            target.cohort,
            source.cohort if source else None,
            trainer.history,
            session.atlas,
        )
        summary["guarded"] = plan.settings.extras.safeguards
        summary["source_failures"] = source.failures if source else {}
        summary["stripped_shares"] = [
            model.description.training.stripped_share,
            stripped_share(plan.targets),
        ]
        write_training_log(files, trainer.history, model.description.classes)
        write_json(files.log("group.json"), summary)
        if not given:
            install_model(model, model.description, files.source_model)
        else:
            copy_model(given, files.source_model)
        return install_model(adapted, adapted.description, files.model)
