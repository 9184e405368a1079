"""Which model, method and settings a request means."""

from __future__ import annotations

import logging
from pathlib import Path
from typing import Any

from .errors import UsageError
from .models.description import PRETRAINED
from .models.methods.registry import DEFAULT_METHODS, METHODS
from .models.presets import changed, preset_settings
from .models.settings import Settings
from .models.storage import ModelFolder, open_model
from .request import Location, Request
from .session import Session

log = logging.getLogger(__name__)
DEFAULT_MODEL = "cda-age"
# What a trained model's weights depend on.
FIXED_SETTINGS: Any = {
    "grid": True,
    "network": True,
    "cda": {"backbones"},
    "extras": {"linear_member"},
    "open_set": {"score"},
}


def open_classifier(reference: Location, request: Request) -> ModelFolder:
    folder = open_model(reference)
    description = folder.description
    if description.method == PRETRAINED:
        raise UsageError(f"{reference} holds encoders and no classifier. Give it to --init.")
    if request.preset not in (None, description.settings.preset):
        raise UsageError(
            f"{reference} has the {description.settings.preset} preset. Drop --preset."
        )
    if request.init:
        raise UsageError("--init starts a new model, and cannot be used with a trained one.")
    return folder


def check_method(name: str, kind: str, with_source: bool = True, saved: bool = True) -> str:
    """Refuse a method that does not exist, or does not suit the input or the level."""
    if name not in METHODS:
        raise UsageError(f"There is no method {name!r}. Choose from {', '.join(METHODS)}.")
    entry = METHODS[name]
    if kind not in entry.kinds:
        raise UsageError(f"{name} takes {' or '.join(entry.kinds)} input, not {kind}.")
    if saved and entry.keeps_rows:
        raise UsageError(f"{name} keeps its training scans, so it runs at the evaluate level only.")
    if not with_source and not entry.source_free:
        raise UsageError(f"{name} needs the labelled source scans to adapt. Give --source-dir.")
    return name


def choose_method(request: Request, kind: str, model: ModelFolder | None, with_source: bool) -> str:
    """A trained model can be adapted by any method that shares its source stage."""
    own = model.description.method if model else DEFAULT_METHODS[kind]
    name = check_method(request.method or own, kind, with_source)
    if model and METHODS[name].family != METHODS[own].family:
        raise UsageError(
            f"A model trained with {own} cannot be adapted with {name}. Train one with it."
        )
    return name


def choose_settings(
    session: Session, method: str, kind: str, model: ModelFolder | None = None
) -> Settings:
    request = session.request
    base = (
        model.description.settings
        if model
        else preset_settings(request.preset or "compact", method, kind)
    )
    steps = {"training": {"steps": request.steps}} if request.steps else {}
    settings = changed(base, session.config.changes, steps)
    if model and settings.model_dump(include=FIXED_SETTINGS) != base.model_dump(
        include=FIXED_SETTINGS
    ):
        raise UsageError("--config changes the network of a model that is already trained.")
    if (settings.preset, method) == ("paper", "cda") and not model and not request.init:
        log.warning(
            "The paper's rates assume pretrained encoders. Make some with pretrain, for --init."
        )
    if method in ("dan", "dsan", "deepcoral", "bnm") and settings.training.batch < 16:
        log.warning("With fewer than 16 scans a batch, %s's loss is mostly noise.", method)
    return settings


def choose_init(request: Request) -> ModelFolder | None:
    if not request.init:
        return None
    folder = open_model(Path(request.init))
    if folder.description.method != PRETRAINED:
        raise UsageError(
            f"{request.init} was not made by pretrain. Give a trained model to --model."
        )
    return folder
