"""Small simulated datasets and cohorts, and reading what the product wrote."""

import csv
import json
import sys
from pathlib import Path

import numpy as np

from bids_app.models.cohort import Cohort
from bids_app.models.description import Description, InputSpec
from bids_app.models.grid import volume_shape
from bids_app.models.presets import changed, preset_settings

NODES = 12
NAMES = [f"Area_{letter}" for letter in "abcdefghijkl"]
COMMAND = [sys.executable, "-m", "bids_app"]
TINY_VOLUMES = {
    "grid": {"spacing_mm": 10, "box_mm": (160, 160, 160)},
    "network": {"patch": 4, "channels": 8, "width": 16, "head_width": 8, "mlp": 32, "features": 16},
    "training": {"batch": 8},
}


def describe(folder, name="Simulated", **more):
    folder.mkdir(parents=True, exist_ok=True)
    content = {"Name": name, "BIDSVersion": "1.10.0", **more}
    (folder / "dataset_description.json").write_text(json.dumps(content))
    return folder


def put(folder, name, content=b""):
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, Path):
        path.symlink_to(content)
    else:
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def counts(label, random, shift=0.0):
    """Class k has stronger edges between two blocks of nodes of its own."""
    level = np.random.default_rng(0).normal(5, 0.7, (NODES, NODES))
    level += shift * np.random.default_rng(1).normal(size=level.shape)
    level[2 * label : 2 * label + 2, 8:] += 0.8
    upper = np.triu(np.rint(np.exp(level + random.normal(0, 0.3, level.shape))), 1)
    return (upper + upper.T).astype(int)


def as_text(rows, delimiter="\t"):
    return "".join(delimiter.join(map(str, row)) + "\n" for row in rows)


def relmat(person, atlas="Toy"):
    return f"{person}/dwi/{person}_atlas-{atlas}_meas-count_relmat.dense.tsv"


def connectome_site(folder, people, seed, shift=0.0, classes=("a", "b"), site="here"):
    random, rows = np.random.default_rng(seed), [("participant_id", "group", "site", "age", "sex")]
    for number in range(people):
        person, label = f"sub-{seed}x{number:03d}", number % len(classes)
        put(folder, relmat(person), as_text([NAMES, *counts(label, random, shift)]))
        rows.append(
            (person, classes[label], site, random.integers(20, 80), random.choice(["F", "M"]))
        )
    put(folder, "participants.tsv", as_text(rows))
    return describe(folder, DatasetType="derivative")


def read_tsv(path):
    with path.open(encoding="utf-8", newline="") as stream:
        return list(csv.DictReader(stream, delimiter="\t"))


def contents(folder):
    files = (path for path in sorted(folder.rglob("*")) if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def description(method, kind, *changes, classes=2, preset="compact", steps=40):
    small = TINY_VOLUMES if kind == "t1w" else {}
    settings = changed(
        preset_settings(preset, method, kind), small, {"training": {"steps": steps}}, *changes
    )
    specs = {
        "t1w": {"shape": volume_shape(settings.grid), "landmarks": tuple(np.linspace(0, 100, 13))},
        "connectome": {"shape": (NODES, NODES)},
        "features": {"shape": (NODES,), "names": NAMES, "centre": (0,) * NODES},
    }
    spec = InputSpec(kind=kind, **specs[kind])
    return Description(
        method=method, label="group", classes=tuple("abc"[:classes]), input=spec, settings=settings
    )


def cohort(described, people, seed, signal=2.0, shift=0.0, labels=None):
    """Noise, with each class's own stripe of the last axis raised, and `shift` on class 0's."""
    classes, shape = len(described.classes), described.input.shape
    labels = np.arange(people) % classes if labels is None else np.asarray(labels)
    values = np.random.default_rng(seed).normal(size=(people, *shape)).astype(np.float32)
    for scan, label in zip(values, labels, strict=True):
        scan[..., 4 * label : 4 * label + 3 - label] += signal
    values[..., 0:3] += shift
    if described.input.kind == "connectome":
        # As rows, the stripes lie mostly above the diagonal, where a linear model looks.
        values = values.mT.copy()
    return Cohort.of(values).labelled(labels)
