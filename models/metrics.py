"""Every figure, from labels and stored predictions. Unknown is the class after the last."""

from __future__ import annotations

import numpy as np

from .grid import Array

Key = tuple[str, int | None]


def rank_auc(positive: Array, scores: Array, weights: Array) -> Array:
    """The area under the ROC curve for each row of (draws, scans) `weights`. Ties count half."""
    order = np.argsort(scores, kind="stable")
    starts = np.unique(scores[order], return_index=True)[1]
    cases, controls = (
        np.add.reduceat((weights * side)[:, order], starts, axis=1)
        for side in (positive, ~positive)
    )
    wins = (cases * (controls.cumsum(axis=1) - controls / 2)).sum(axis=1)
    return _ratio(wins, cases.sum(axis=1) * controls.sum(axis=1))


def figures(
    labels: Array,
    predictions: Array,
    probabilities: Array,
    novelty: Array | None = None,
    weights: Array | None = None,
) -> dict[Key, Array]:
    """{(metric, class or None): one value for each row of `weights`}. NaN where undefined.

    All but the AUCs come from one confusion matrix. Of two classes the second is positive; of
    more, SEN, SPE, F1 and AUC are means over the one-vs-rest figures.
    """
    weights = np.ones((1, len(labels))) if weights is None else weights
    classes = probabilities.shape[1]
    cells = np.eye((classes + 1) ** 2)[labels * (classes + 1) + predictions]
    confusion = (weights @ cells).reshape(-1, classes + 1, classes + 1)
    known = confusion[:, :classes]
    total = known.sum(axis=(1, 2))[:, None]
    hits, actual, called = (
        known.diagonal(axis1=1, axis2=2),
        known.sum(axis=2),
        known.sum(axis=1)[:, :classes],
    )
    rejections = total - actual - called + hits
    known_weights = weights * (labels < classes)
    by_class = {
        "AUC": np.stack(
            [rank_auc(labels == k, probabilities[:, k], known_weights) for k in range(classes)], 1
        ),
        "ACC": _ratio(hits + rejections, total),
        "SEN": _ratio(hits, actual),
        "SPE": _ratio(rejections, total - actual),
        "F1": _ratio(2 * hits, actual + called),
    }
    present = np.isin(np.arange(classes), labels)
    overall = {
        name: values[:, 1] if classes == 2 else values[:, present].mean(axis=1)
        for name, values in by_class.items()
    }
    overall["ACC"] = _ratio(hits.sum(axis=1), total[:, 0])
    recall = overall["balanced_accuracy"] = by_class["SEN"][:, present].mean(axis=1)
    if classes == 2:
        # A control called unknown is not a control called right.
        overall["SPE"] = by_class["SEN"][:, 0]
    if novelty is not None and (labels == classes).any():
        found = _ratio(confusion[:, classes, classes], confusion[:, classes].sum(axis=1))
        overall["known_recall"], overall["unknown_recall"] = recall, found
        overall["harmonic_recall"] = np.nan_to_num(_ratio(2 * recall * found, recall + found))
        overall["unknown_AUROC"] = rank_auc(labels == classes, novelty, weights)
    table: dict[Key, Array] = {(name, None): values for name, values in overall.items()}
    table.update({(name, k): by_class[name][:, k] for name in by_class for k in range(classes)})
    return table


def headline(labels: Array, probabilities: Array) -> tuple[float, float]:
    """AUC and balanced accuracy."""
    found = figures(labels, probabilities.argmax(axis=1), probabilities)
    return float(found["AUC", None][0]), float(found["balanced_accuracy", None][0])


def _ratio(part: Array, whole: Array) -> Array:
    return np.asarray(part / np.where(whole > 0, whole, np.nan))
