"""Self-supervised encoders, from the scans of BIDS_DIR. No label is read."""

from __future__ import annotations

import logging

from ..api import Outcome
from ..cohort_choice import choose_target, model_kind
from ..digests import fingerprint
from ..errors import UsageError
from ..jobs import failures, process
from ..model_choice import choose_method, choose_settings
from ..models.description import PRETRAINED
from ..outputs.files import write_json
from ..outputs.folder import choose_recipe, finished_model
from ..outputs.names import FolderFiles
from ..outputs.provenance import record_run
from ..outputs.training_log import write_training_log
from ..preprocessing.schedule import place
from ..session import Session
from .start import start
from .summary import finish

log = logging.getLogger(__name__)


def run(session: Session) -> Outcome:
    request, files = session.request, FolderFiles(session.request.out)
    scans = choose_target(request, None)
    kind = model_kind(scans)
    if kind == "features":
        raise UsageError("pretrain takes volumes or connectomes. A table has no patches to mask.")
    method = choose_method(request, kind, None, with_source=True)
    settings = choose_settings(session, method, kind)
    recipe = choose_recipe(request, None)
    placed = place(session, scans, recipe)
    key = fingerprint(
        "pretrain",
        [scan.digest for scan in scans],
        placed[0].settings,
        settings,
        request.random_seed,
    )
    model = finished_model(request, key)
    if preview := start(session, recipe, placed, training=None if model else settings):
        return preview

    process(session, placed, {}, "Preprocessing")
    failed = failures(placed)
    if model is None:
        from ..cohorts import learn_spec, load_cohort
        from ..compute import training
        from ..models.pretraining import pretrain_encoders
        from ..source_model import describe_model, install_model

        spec = learn_spec(session, placed, settings.grid)
        loaded = load_cohort(session, placed, spec, settings.grid)
        failed |= loaded.refused
        description = describe_model(session, PRETRAINED, settings, spec, placed, None)
        facts = description.training.model_copy(update={"people": loaded.cohort.head_count})
        with training(session, fingerprint(key, loaded.kept)) as trainer:
            encoders, errors = pretrain_encoders(loaded.cohort, settings, trainer)
            write_training_log(files, trainer.history, ())
            write_json(files.log("reconstruction.json"), errors)
            description = description.model_copy(update={"request": key, "training": facts})
            model = install_model(encoders, description, files.model)
        for name, share in errors.items():
            log.info("Held-out error of the %s: %.2f times that of the mean image.", name, share)
    record_run(request.out, placed, model)
    return finish(request.out, placed, failed, model=files.model)
