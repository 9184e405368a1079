"""A source model, from the labelled scans of BIDS_DIR."""

from __future__ import annotations

from ..api import Outcome
from ..cohort_choice import choose_source, model_kind
from ..digests import fingerprint
from ..errors import UsageError
from ..jobs import failures, process
from ..model_choice import choose_init, choose_method, choose_settings
from ..outputs.files import read_json, write_json
from ..outputs.folder import choose_recipe, finished_model
from ..outputs.names import FolderFiles
from ..outputs.provenance import record_run
from ..outputs.training_log import write_training_log
from ..preprocessing.schedule import place
from ..reports.subject import write_subject_pages
from ..session import Session
from .start import start
from .summary import finish


def run(session: Session) -> Outcome:
    request, files = session.request, FolderFiles(session.request.out)
    if request.model or request.source_dir:
        raise UsageError("train makes a new model from BIDS_DIR. Drop --model and --source-dir.")
    source = choose_source(request, None)
    kind = model_kind(source.scans)
    method = choose_method(request, kind, None, with_source=True)
    settings, init = choose_settings(session, method, kind), choose_init(request)
    recipe = choose_recipe(request, None)
    placed = place(session, source.scans, recipe)
    key = fingerprint(
        "train",
        source.digest,
        placed[0].settings,
        method,
        settings,
        init and init.digest,
        request.random_seed,
        session.config.sections.card,
    )
    model = finished_model(request, key)
    if preview := start(session, recipe, placed, training=None if model else settings):
        return preview

    process(session, placed, {}, "Preprocessing")
    if model is None:
        from ..compute import training
        from ..models.fitting import train_model
        from ..source_model import describe_model, install_model, load_source

        loaded = load_source(session, source, placed, settings)
        description = describe_model(session, method, settings, loaded.spec, placed, source)
        with training(session, fingerprint(key, loaded.kept)) as trainer:
            trained = train_model(description, loaded.cohort, trainer, init.path if init else None)
            trained.describe(request=key)
            write_training_log(files, trainer.history, description.classes)
            write_json(files.log("left_out.json"), loaded.failures)
            model = install_model(trained, trained.description, files.model)
    record_run(request.out, placed, model, reference=files.model)
    write_subject_pages(request.out, sorted({scan.participant for scan in source.scans}))
    failed = (read_json(files.log("left_out.json")) or {}) | failures(placed)
    return finish(request.out, placed, failed, model=files.model)
