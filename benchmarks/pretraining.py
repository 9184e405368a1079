"""`pretrain` on real scans, and what starting from it gains: python -m benchmarks.pretraining"""

from __future__ import annotations

import bids_app
from bids_app.outputs.files import read_json

from .comparison import overall_figures
from .pairs import PAIRS
from .places import dataset, preprocessed, print_table, scratch

if __name__ == "__main__":
    rows = []
    for pair in (PAIRS["guys-hh-sex"], PAIRS["swu4-mrn"]):
        out = scratch(f"pretraining/{pair.name}")
        earlier = preprocessed(pair.source[4:]) if pair.kind == "t1w" else []
        encoders = bids_app.pretrain(dataset(pair.source), out, derivatives=earlier).model
        errors = read_json(out / "logs/reconstruction.json")
        entries = (pair.method, f"{pair.method}:no-pretraining")
        figures = overall_figures(pair.evaluate(list(entries), folds=1, init=encoders)).value
        scores = [
            f"{figures[entry, 'AUC']:.3f} / {figures[entry, 'balanced_accuracy']:.3f}"
            for entry in entries
        ]
        rows.append((f"`{pair.name}`", errors["ViT"], errors.get("CNN", ""), *scores))
    print_table(("Pair", "ViT's error", "CNN's error", "With `--init`", "Without"), rows)
