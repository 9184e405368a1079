"""Writing an evaluation: every prediction, the figures from them, and what its page needs."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..inputs.scan import Scan
from ..models.card import RESEARCH_ONLY
from ..models.description import UNKNOWN
from ..models.grid import Array
from ..outputs.files import write_json, write_table
from ..outputs.names import FolderFiles, sidecar
from ..outputs.results import ATYPICAL_ABOVE, prediction_columns, table_sidecar
from ..reports.evaluation_figures import draw_evaluation
from ..request import Request
from .protocol import Fold
from .scoring import COLUMNS, Name, Stored, score, title


@dataclass(frozen=True)
class Evaluation:
    """`outputs` has what each entry stored for each fold; `problems`, why a scan has nothing."""

    request: Request
    column: str
    classes: tuple[str, ...]
    scans: Sequence[Scan]
    labels: Array
    folds: Sequence[Fold]
    outputs: Mapping[Name, Sequence[Mapping[str, Any]]]
    problems: Sequence[tuple[Scan, str | None]]

    @property
    def repeats(self) -> int:
        return self.folds[-1].repeat + 1

    @property
    def protocol(self) -> str:
        size = f"{self.repeats}x{self.request.folds}"
        if self.folds[0].unlabelled is None:
            return f"cross-validation-{size}"
        return "transductive" if self.request.folds == 1 else f"target-folds-{size}"


def write_evaluation(files: FolderFiles, evaluation: Evaluation) -> list[dict[str, Any]]:
    """Returns the rows of the predictions."""
    classes, scored = evaluation.classes, np.flatnonzero(evaluation.labels >= 0)
    labels, people = (
        evaluation.labels[scored],
        np.array([evaluation.scans[i].participant for i in scored]),
    )
    stored = {
        name: _gathered(evaluation, each, scored) for name, each in evaluation.outputs.items()
    }
    predicts = f"{evaluation.column} ({' or '.join(classes)})"

    rows = list(_prediction_rows(evaluation, stored, scored))
    columns = [
        *prediction_columns(classes),
        "method",
        "variant",
        "repeat",
        "fold",
        "label",
        "adaptation_applied",
    ]
    write_table(files.table("evaluation_predictions"), columns, rows)
    about = table_sidecar({"predicts": predicts, "classes": classes})
    write_json(sidecar(files.table("evaluation_predictions")), about)

    metrics = score(
        stored, labels, people, classes, evaluation.protocol, evaluation.request.random_seed
    )
    write_table(files.table("evaluation_metrics"), COLUMNS, metrics)
    write_json(
        sidecar(files.table("evaluation_metrics")),
        {"ModelPredicts": predicts, "IntendedUse": RESEARCH_ONLY},
    )

    draw_evaluation(files, stored, labels, classes, metrics)
    size = len(classes) + any((each.predictions == len(classes)).any() for each in stored.values())
    size = max(size, labels.max() + 1)
    summary = {
        "predicts": predicts,
        "protocol": evaluation.protocol,
        "classes": list(classes),
        "names": [*classes, UNKNOWN][:size],
        "people": len(set(people)),
        "scans": len(labels),
        "metrics": metrics,
        "confusion": {
            title(name): [
                (
                    np.bincount(each.predictions[:, labels == k].ravel(), minlength=size)
                    / evaluation.repeats
                ).tolist()
                for k in range(size)
            ]
            for name, each in stored.items()
        },
        "declined": {
            title(name): [len(reasons), len(outputs), reasons[0]]
            for name, outputs in evaluation.outputs.items()
            if name[0] != "source-only"
            and (reasons := [o["reason"] for o in outputs if o["reason"]])
        },
    }
    write_json(files.log("evaluation.json"), summary)
    return rows


def _gathered(
    evaluation: Evaluation, outputs: Sequence[Mapping[str, Any]], scored: Array
) -> Stored:
    shape, unknown = (evaluation.repeats, len(scored)), len(evaluation.classes)
    open_set = evaluation.request.open_set
    stored = Stored(
        np.zeros(shape, int),
        np.zeros((*shape, unknown)),
        np.zeros(shape),
        np.zeros(shape, int),
        np.zeros(shape, bool),
    )
    for fold, output in zip(evaluation.folds, outputs, strict=True):
        place = (fold.repeat, np.searchsorted(scored, fold.scored))
        best = output.get("guesses", np.argmax(output["probabilities"], axis=1))
        stored.predictions[place] = np.where(
            np.logical_and(open_set, output["unknown"]), unknown, best
        )
        stored.probabilities[place], stored.novelty[place] = (
            output["probabilities"],
            output["novelty"],
        )
        stored.folds[place], stored.applied[place] = fold.number, output["applied"]
    return stored


def _prediction_rows(
    evaluation: Evaluation, stored: Mapping[Name, Stored], scored: Array
) -> Iterator[dict[str, Any]]:
    names = (*evaluation.classes, UNKNOWN)

    def identity(scan: Scan, name: Name, repeat: int) -> dict[str, Any]:
        place = {"participant_id": scan.participant, "session_id": scan.session, "scan": scan.name}
        return {**place, "method": name[0], "variant": name[1], "repeat": repeat + 1}

    for name, each in stored.items():
        for repeat in range(evaluation.repeats):
            for column, index in enumerate(scored):
                at = (repeat, column)
                yield {
                    **identity(evaluation.scans[index], name, repeat),
                    **{
                        f"p_{c}": float(p)
                        for c, p in zip(names, each.probabilities[at], strict=False)
                    },
                    "status": "done",
                    "prediction": names[each.predictions[at]],
                    "novelty": float(each.novelty[at]),
                    "atypical": bool(each.novelty[at] > ATYPICAL_ABOVE),
                    "fold": int(each.folds[at]) + 1,
                    "label": names[evaluation.labels[index]],
                    "adaptation_applied": bool(each.applied[at]),
                }
            for scan, reason in evaluation.problems:
                if reason:
                    status = "skipped" if scan.skipped else "failed"
                    yield {**identity(scan, name, repeat), "status": status, "reason": reason}
