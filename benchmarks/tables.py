"""CPU seconds to fit, adapt and predict on feature tables, ours or skada's, printed as JSON.

python -m benchmarks.tables {small,large} {ours,skada}. Both get the same rows, sizes and steps.
"""

from __future__ import annotations

import json
import sys
import time
from collections.abc import Callable

import numpy as np
import scipy.io

from bids_app.models.grid import Array
from bids_app.models.presets import preset_settings

from .places import dataset

METHODS = ("linear", "tca", "dann")
# Office-Caltech10's 800 SURF features: 295 and 157 rows, and 1,123 and 958.
SIZES = {"small": ("webcam", "dslr"), "large": ("Caltech10", "amazon")}
REPEATS = 3


def table(name: str) -> tuple[Array, Array]:
    content = scipy.io.loadmat(next(dataset("features/office-caltech10").glob(f"{name}*.mat")))
    return content["fts"].astype(np.float32), content["labels"].ravel().astype(int) - 1


def ours(method: str, source: Array, labels: Array, target: Array) -> Array:
    import torch

    from bids_app.models.batch import Domains
    from bids_app.models.cohort import Cohort
    from bids_app.models.methods.registry import method_class
    from bids_app.models.training import Trainer

    classes, known = labels.max() + 1, Cohort.of(source).labelled(labels)
    settings = preset_settings("compact", method, "features")
    model = method_class(method)(source.shape[1:], classes, settings)
    model.fit(known, Trainer())
    model.adapt(Domains(known, Cohort.of(target), torch.ones(classes) / classes), Trainer())
    return model.collect(lambda x: model.predict(x).logits, Cohort.of(target)).argmax(1).numpy()


def skada(method: str, source: Array, labels: Array, target: Array) -> Array:
    from skada import PerDomain, TransferComponentAnalysis, make_da_pipeline
    from sklearn.linear_model import LogisticRegression
    from sklearn.neighbors import KNeighborsClassifier
    from sklearn.preprocessing import StandardScaler, normalize

    settings = preset_settings("compact", method, "features")
    rows = np.concatenate([source, target])
    domains = np.repeat([1, -1], [len(source), len(target)])
    masked = np.concatenate([labels, np.full(len(target), -1)])
    if method == "linear":
        regression = LogisticRegression(C=settings.extras.linear_c, class_weight="balanced")
        model = make_da_pipeline(PerDomain(StandardScaler()), regression)
    else:
        rows = StandardScaler().fit(source).transform(rows)
    if method == "tca":
        rows = normalize(rows)
        model = TransferComponentAnalysis(KNeighborsClassifier(1), "linear", n_components=30, mu=1)
    if method == "dann":
        model = skada_dann(len(source), source.shape[1], labels.max() + 1)
    model.fit(rows, masked, sample_domain=domains)
    return model.predict(rows[domains < 0], sample_domain=domains[domains < 0])


def skada_dann(sources: int, size: int, classes: int) -> object:
    import torch
    from skada.deep import DANN
    from torch import nn

    from bids_app.models.networks.encoders import mlp_encoder
    from bids_app.models.networks.heads import two_layer_classifier

    settings = preset_settings("compact", "dann", "features")
    width, training = settings.network.features, settings.training

    class Network(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.encoder = mlp_encoder((size,), settings.network)
            self.classifier = two_layer_classifier(width, classes)

        def forward(self, x: torch.Tensor, sample_weight: object = None) -> torch.Tensor:
            return self.classifier(self.encoder(x))

    return DANN(
        Network(),
        "encoder",
        num_features=width,
        batch_size=training.batch,
        max_epochs=round(training.steps / (sources // training.batch)),
        optimizer=torch.optim.AdamW,
        lr=training.rate,
        train_split=None,
        verbose=0,
    )


def cost(run: Callable[..., Array], method: str, size: str) -> tuple[float, float]:
    """The least CPU seconds of a few runs, so that imports do not count; and the accuracy."""
    (source, labels), (target, truth) = map(table, SIZES[size])
    seconds = []
    for _ in range(REPEATS):
        start = time.process_time()
        guesses = run(method, source, labels, target)
        seconds.append(time.process_time() - start)
    return min(seconds), float((guesses == truth).mean())


if __name__ == "__main__":
    run = {"ours": ours, "skada": skada}[sys.argv[2]]
    print(json.dumps({method: cost(run, method, sys.argv[1]) for method in METHODS}))
