"""The running record of what was done in an output folder, and the methods text made from it."""

from __future__ import annotations

from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

from filelock import FileLock

from ..boilerplate.formats import as_bibtex, as_html, as_latex, as_markdown
from ..boilerplate.records import EvaluationRecord, ModelRecord, RunRecord
from ..boilerplate.text import PACKAGES, methods_text
from ..models.storage import ModelFolder, bundled_names, open_model
from ..preprocessing.schedule import Placed
from ..request import Location
from .files import read_json, write_json, write_text
from .names import FolderFiles


def record_run(
    out_dir: Path,
    placed: Sequence[Placed],
    model: ModelFolder | None = None,
    adapted: ModelFolder | None = None,
    reference: Location | None = None,
    evaluation: dict[str, Any] | None = None,
) -> None:
    """Add this job's part. Array jobs each know only their own scans, so they take turns."""
    files = FolderFiles(out_dir)
    path = files.log("provenance.json")
    path.parent.mkdir(parents=True, exist_ok=True)
    records = (each.record for each in placed)
    steps = {step for record in records if record and not record.reason for step in record.steps}
    with FileLock(files.log(".lock")):
        known = read_json(path) or {}
        known["steps"] = sorted(steps | set(known.get("steps", ())))
        known["versions"] = {package: version(package) for package in PACKAGES}
        if model and reference:
            is_name = str(reference) in bundled_names() or str(reference).startswith("hf:")
            known["last_used"] = [str(reference if is_name else model.path), model.digest]
        for key, folder in (("model", model), ("adapted", adapted)):
            if folder:
                known[key] = _model_facts(folder)
        if evaluation:
            known["evaluation"] = evaluation
        write_json(path, known)
        latest = known.get("adapted") or known.get("model")
        text = methods_text(
            RunRecord(
                known["versions"],
                known["steps"],
                latest and ModelRecord(**latest),
                known.get("evaluation") and EvaluationRecord(**known["evaluation"]),
            )
        )
        formats = {"md": as_markdown, "html": as_html, "tex": as_latex, "bib": as_bibtex}
        for ending, render in formats.items():
            write_text(files.log(f"CITATION.{ending}"), render(text))


def model_last_used(out_dir: Path) -> tuple[str, str] | None:
    """How to open the model that `participant` or `train` last had here, and its digest."""
    files = FolderFiles(out_dir)
    last = (read_json(files.log("provenance.json")) or {}).get("last_used")
    if not last:
        return None
    reference, digest = last
    # group keeps a copy, which outlasts the original's being moved or replaced.
    if files.source_model.exists() and open_model(files.source_model).digest == digest:
        reference = str(files.source_model)
    return reference, digest


def _model_facts(folder: ModelFolder) -> dict[str, Any]:
    description = folder.description
    return {
        "method": description.method,
        "predicts": description.predicts,
        "kind": description.input.kind,
        "scale": description.input.scale,
        "settings": description.settings.model_dump(mode="json"),
        "training": description.training.model_dump(mode="json"),
        "adaptation": description.adaptation and description.adaptation.model_dump(mode="json"),
        "has_maps": description.map_domains is not None,
    }
