"""The output folder as a whole: its description, its one recipe, and its one model."""

from __future__ import annotations

from dataclasses import asdict
from pathlib import Path

from ..errors import CannotWriteError, UsageError
from ..models.card import RESEARCH_ONLY
from ..models.errors import ModelError
from ..models.storage import ModelFolder, open_model
from ..preprocessing.record import Recipe
from ..request import Request
from ..version import __version__
from .files import read_json, write_json, write_text
from .names import FolderFiles

NAME = "crossdx"
NOT_IN_BIDS = (
    "*.html", "*_xfm.*", "*_statmap.*", "*_relmat.*", "*_predictions.*", "*_regions.*", "*_qc.json",
    "evaluation_*", "figures", "group", "logs", "model", "source_model",
)  # fmt: skip
README = f"""\
CrossDx derivatives: preprocessed scans, predictions, and maps of transferability and saliency.

Start at group.html or a subject's page. Each page, and the sidecar of each table, says what the
model predicts. logs/CITATION.md describes the methods that ran.

{RESEARCH_ONLY}
"""


def choose_recipe(request: Request, model: ModelFolder | None) -> Recipe:
    """The folder's own recipe if it has one, which the request may not contradict."""
    path = FolderFiles(request.out).description
    asked = {"registration": request.registration, "skull_strip": request.skull_strip_t1w}
    if not path.exists():
        trained_with = model.description.input.registration if model else None
        return Recipe(
            request.registration or trained_with or "greedy", request.skull_strip_t1w or "auto"
        )
    try:
        recipe = Recipe(**read_json(path)["Preprocessing"])
    except (KeyError, TypeError):
        raise CannotWriteError(
            f"{request.out} holds a dataset that CrossDx did not write. Give it a new folder."
        ) from None
    for name, value in asdict(recipe).items():
        if asked[name] not in (None, value):
            raise UsageError(
                f"{request.out} was preprocessed with {name} {value}, not {asked[name]}. Use a new "
                "output folder for other settings."
            )
    return recipe


def describe_folder(out_dir: Path, recipe: Recipe) -> None:
    """Jobs that start together all write the same bytes, so they need no lock."""
    description = FolderFiles(out_dir).description
    if not description.exists():
        write_text(out_dir / ".bidsignore", "\n".join(NOT_IN_BIDS) + "\n")
        if not (out_dir / "README").exists():
            write_text(out_dir / "README", README)
        write_json(
            description,
            {
                "Name": NAME,
                "BIDSVersion": "1.10.0",
                "DatasetType": "derivative",
                "GeneratedBy": [{"Name": NAME, "Version": __version__}],
                "Preprocessing": asdict(recipe),
            },
        )


def finished_model(request: Request, fingerprint: str) -> ModelFolder | None:
    """The folder's model if this very request made it. Another is kept, without --overwrite."""
    path = FolderFiles(request.out).model
    if not path.exists():
        return None
    try:
        existing = open_model(path)
        if existing.description.request == fingerprint:
            return existing
    except ModelError:
        pass
    if not request.overwrite:
        raise CannotWriteError(
            f"{path} holds a model made from other scans, labels or settings. Give --overwrite to "
            "replace it, or use a new output folder."
        )
    return None
