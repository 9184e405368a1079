"""One scan's result at one stage: a table for people, and a sidecar that it can be rebuilt from."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

from ..inputs.scan import Scan
from ..models.card import RESEARCH_ONLY
from ..models.storage import ModelFolder
from .files import read_json, write_json, write_table
from .names import Stage, sidecar

ATYPICAL_ABOVE = 0.975
COLUMNS = {
    "participant_id": "The participant.",
    "session_id": "The session.",
    "scan": "The input file, within its dataset.",
    "status": "done, skipped or failed.",
    "reason": "Why a scan is not done.",
    "prediction": "The most probable class or, with --open-set, unknown.",
    "novelty": "The share of held-out source scans that are more typical, from 0 to 1.",
    "atypical": f"Whether novelty is over {ATYPICAL_ABOVE}: outside what the model has seen.",
}


@dataclass(frozen=True)
class Result:
    """`key` identifies everything that the result depends on; empty means it must be redone."""

    participant_id: str
    session_id: str | None
    scan: str
    stage: Stage
    key: str
    model: dict[str, Any]
    status: Literal["done", "skipped", "failed"] = "done"
    reason: str | None = None
    prediction: str | None = None
    probabilities: dict[str, float] = field(default_factory=dict)
    novelty: float | None = None
    notes: list[str] = field(default_factory=list)
    leading: dict[str, list[tuple[str, float]]] = field(default_factory=dict)

    @classmethod
    def start(cls, scan: Scan, stage: Stage, key: str, folder: ModelFolder) -> Result:
        description, adaptation = folder.description, folder.description.adaptation
        model = {
            "name": description.card.name or description.method.upper(),
            "digest": folder.digest,
            "predicts": description.predicts,
            "classes": list(description.classes),
            "method": description.method,
            "preset": description.settings.preset,
            "trained_on": description.training.dataset,
            "limits": description.card.limits,
            "map_domains": description.map_domains,
            "adaptation": adaptation.model_dump() if adaptation else None,
        }
        return cls(scan.participant, scan.session, scan.name, stage, key, model)

    @classmethod
    def load(cls, table: Path) -> Result | None:
        try:
            return cls(**read_json(sidecar(table))["Result"]) if table.exists() else None
        except (KeyError, TypeError):
            return None

    def save(self, table: Path) -> None:
        sidecar(table).unlink(missing_ok=True)
        write_table(table, prediction_columns(self.model["classes"]), [self.row()])
        write_json(sidecar(table), {**table_sidecar(self.model), "Result": asdict(self)})

    @property
    def atypical(self) -> bool | None:
        return None if self.novelty is None else self.novelty > ATYPICAL_ABOVE

    def row(self) -> dict[str, Any]:
        applied = self.stage == "adapted" and self.model["adaptation"]["applied"]
        row = {name: getattr(self, name) for name in (*COLUMNS, "stage")}
        probabilities = {f"p_{name}": value for name, value in self.probabilities.items()}
        return {**row, **probabilities, "adaptation_applied": applied}


def prediction_columns(classes: Sequence[str]) -> list[str]:
    names = list(COLUMNS)
    return [*names[:-2], *(f"p_{name}" for name in classes), *names[-2:]]


def table_sidecar(model: dict[str, Any]) -> dict[str, Any]:
    columns = COLUMNS | {
        f"p_{name}": f"The probability of {name}, were the classes equally common."
        for name in model["classes"]
    }
    return {
        "ModelPredicts": model["predicts"],
        "IntendedUse": RESEARCH_ONLY,
        **{name: {"Description": text} for name, text in columns.items()},
    }
