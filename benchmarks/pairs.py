"""The eight development pairs, with default settings: python -m benchmarks.pairs [PAIR...]"""

from __future__ import annotations

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

import bids_app

from .places import dataset, preprocessed, print_table, scratch


@dataclass(frozen=True)
class Pair:
    source: str
    target: str
    label: str
    tuning: bool
    site: str | None = None

    @property
    def method(self) -> str:
        return "cda" if self.source.startswith("t1w") else "tat"

    def evaluate(self, out: Path, methods: list[str], **options: Any) -> pd.DataFrame:
        """The overall figures, by (method:variant, metric)."""
        if self.site:
            options["target_sites"] = self.site
        else:
            options["source_dir"] = dataset(self.source)
        if self.method == "cda":
            options["derivatives"] = preprocessed(self.source[4:], self.target[4:])
        bids_app.evaluate(
            dataset(self.target),
            out,
            label_column=self.label,
            methods=methods,
            work_dir=scratch("work"),
            **options,
        )
        return overall_figures(out)


def overall_figures(out: Path) -> pd.DataFrame:
    table = pd.read_csv(out / "evaluation_metrics.tsv", sep="\t")
    table["entry"] = table.method + (":" + table.variant.astype("string")).fillna("")
    return table[table["class"].isna()].set_index(["entry", "metric"])


GUYS, HH, ABIDE = "t1w/ixi-guys", "t1w/ixi-hh", "connectome/abide"
PAIRS = {
    "guys-hh-sex": Pair(GUYS, HH, "sex", True),
    "guys-hh-age": Pair(GUYS, HH, "age_group", True),
    "hh-guys-sex": Pair(HH, GUYS, "sex", False),
    "hh-guys-age": Pair(HH, GUYS, "age_group", False),
    "swu4-mrn": Pair("connectome/swu4", "connectome/mrn", "sex", True),
    "abide-nyu": Pair(ABIDE, ABIDE, "diagnosis", True, "NYU"),
    "mrn-swu4": Pair("connectome/mrn", "connectome/swu4", "sex", False),
    "abide-um": Pair(ABIDE, ABIDE, "diagnosis", False, "UM"),
}


def row(name: str) -> list[str]:
    pair, out = PAIRS[name], scratch(f"pairs/{name}")
    own = pair.method
    figures = pair.evaluate(out, [own, f"{own}:source-free", "linear"], folds=1)
    applied = pd.read_csv(out / "evaluation_predictions.tsv", sep="\t").query(
        "method == @own and variant.isna()"
    )
    accuracy = figures.xs("balanced_accuracy", level="metric")
    cells = [
        f"{figures.value[entry, 'AUC']:.3f} / {accuracy.value[entry]:.3f}"
        for entry in (f"{own}:unadapted", own, f"{own}:source-free", "linear")
    ]
    interval = f"{accuracy.ci_low[own]:.2f} to {accuracy.ci_high[own]:.2f}"
    use = "tuning" if pair.tuning else "test"
    return [name, use, *cells, interval, "yes" if applied.adaptation_applied.all() else "no"]


if __name__ == "__main__":
    columns = (
        "Pair",
        "Use",
        "Unadapted",
        "Adapted",
        "Source-free",
        "`linear`",
        "Adapted, 95%",
        "Applied",
    )
    print_table(columns, [row(name) for name in sys.argv[1:] or PAIRS])
