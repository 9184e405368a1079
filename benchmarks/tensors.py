"""Real cohorts as arrays, for experiments that plant something in them before a model sees them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from bids_app.inputs.connectomes import read_connectome
from bids_app.models.adaptation import adapt_model
from bids_app.models.cohort import Cohort
from bids_app.models.description import Description, InputSpec
from bids_app.models.fitting import train_model
from bids_app.models.grid import Array
from bids_app.models.metrics import headline
from bids_app.models.model import Model
from bids_app.models.normalisation import learn_landmarks, normalise
from bids_app.models.presets import changed, preset_settings
from bids_app.models.settings import GridSettings
from bids_app.models.training import Trainer
from bids_app.outputs.names import RECORD_ENDING, ScanFiles
from bids_app.scan_values import read_volume

from .places import dataset, participants, preprocessed, scratch


@dataclass(frozen=True)
class Site:
    """`values` are shrunk volumes or matrices, not yet normalised; `labels` are 0 or 1."""

    values: Array
    labels: Array
    table: pd.DataFrame

    def where(self, chosen: Any) -> Site:
        chosen = np.asarray(chosen)
        return Site(self.values[chosen], self.labels[chosen], self.table[chosen])

    def halves(self) -> tuple[Site, Site]:
        first = np.random.default_rng(0).permutation(len(self.labels)) % 2 == 0
        return self.where(first), self.where(~first)

    def with_values(self, values: Array) -> Site:
        return replace(self, values=values.astype(np.float32))

    def cohort(self, description: Description) -> Cohort:
        spec, grid = description.input, description.settings.grid
        return Cohort.of(np.stack([normalise(each, spec, grid) for each in self.values]))


def load_site(name: str, label: str = "sex") -> Site:
    table = participants(name).dropna(subset=[label])
    cache = scratch(f"arrays/{name}-{label}.npy")
    if not cache.exists():
        if name.startswith("t1w"):
            (out,) = preprocessed(name[4:])
            records = (next((out / person).rglob(f"*{RECORD_ENDING}")) for person in table.index)
            values = [read_volume(ScanFiles.beside(record), GridSettings()) for record in records]
        else:
            paths = (next((dataset(name) / person).rglob("*_relmat*")) for person in table.index)
            values = [read_connectome(path).matrix for path in paths]
        cache.parent.mkdir(parents=True, exist_ok=True)
        np.save(cache, np.array(values, np.float32))
    return Site(np.load(cache), np.unique(table[label], return_inverse=True)[1], table)


def trained(source: Site, method: str, *changes: dict[str, Any]) -> Model:
    shape = source.values.shape[1:]
    if len(shape) == 4:
        spec = InputSpec(
            kind="t1w", shape=shape, landmarks=learn_landmarks(source.values, scratch(""))
        )
    else:
        scale = "count" if np.nanmax(source.values) > 1 else "correlation"
        spec = InputSpec(kind="connectome", shape=shape, scale=scale)
    settings = changed(preset_settings("compact", method, spec.kind), *changes)
    description = Description(
        method=method, label="label", classes=("0", "1"), input=spec, settings=settings
    )
    return train_model(description, source.cohort(description).labelled(source.labels), Trainer())


def adapted(model: Model, source: Site, target: Site, open_set: bool = False) -> Model:
    labelled = source.cohort(model.description).labelled(source.labels)
    return adapt_model(
        model, target.cohort(model.description), labelled, Trainer(), open_set=open_set
    )


def balanced_accuracy(model: Model, site: Site) -> float:
    return headline(site.labels, model.predict(site.cohort(model.description)).probabilities)[1]
