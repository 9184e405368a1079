"""Write docs/comparison.md: python -m benchmarks.comparison"""

from __future__ import annotations

import sys
from collections.abc import Callable
from pathlib import Path

import pandas as pd

import bids_app
from bids_app.models.methods.registry import METHODS

from .pairs import PAIRS, Pair
from .places import dataset, markdown_table, preprocessed, scratch

PAGE = Path(__file__).parents[1] / "docs" / "comparison.md"
SHALLOW = ["linear", "combat", "tca", "jda", "sca"]
ABLATIONS = {"t1w": ["cda:all", "tat:network-only"], "connectome": ["tat:all"], "features": []}
FREESURFER = "features/abide-freesurfer"
INTRODUCTION = """\
# Every method, side by side

`python -m benchmarks.comparison` writes this page, on the hardware of
[performance](performance.md). The data are described in [results](results.md). The T1w and
connectome pairs are tuning pairs of `cda`, `tat` and `linear`, which favours those three.

Figures are AUC and balanced accuracy on the target, with 95% intervals from resampling people.
`p` is Holm-corrected, for balanced accuracy against `source-only` or, for a variant, against its
method. Deep methods adapt on and score the whole target (`--folds 1`) with one seed and default
settings. Shallow methods use 5 x 5 target folds.
`cda` and `tat` include the site alignment and linear member of the `compact` preset, and the other
methods do not: `network-only` is the like-for-like row. No run starts from `--init`; its effect is
under [pretraining](results.md#pretraining). `tca`, `jda` and `sca` classify by the nearest
neighbour, as published.
"""


def overall_figures(out: Path) -> pd.DataFrame:
    """By (method:variant, metric)."""
    figures = pd.read_csv(out / "evaluation_metrics.tsv", sep="\t")
    figures["entry"] = figures.method + (":" + figures.variant.astype("string")).fillna("")
    return figures[figures["class"].isna()].set_index(["entry", "metric"])


def table(
    figures: pd.DataFrame, keep: Callable[[str], bool] = lambda entry: True, untested: str = ""
) -> str:
    def cell(entry: str, metric: str) -> str:
        row = figures.loc[entry, metric]
        return f"{row.value:.3f} ({row.ci_low:.2f} to {row.ci_high:.2f})"

    rows = []
    for entry in filter(keep, figures.index.unique("entry")):
        p = figures.p_holm[entry, "balanced_accuracy"]
        rows.append(
            (
                f"`{entry}`",
                cell(entry, "AUC"),
                cell(entry, "balanced_accuracy"),
                "" if pd.isna(p) or entry == untested else p,
            )
        )
    return markdown_table(("Method", "AUC", "Balanced accuracy", "p"), rows)


def deep(pair: Pair) -> pd.DataFrame:
    methods = [m for m, entry in METHODS.items() if pair.kind in entry.kinds and m not in SHALLOW]
    return overall_figures(pair.evaluate([*methods, *ABLATIONS[pair.kind]], folds=1))


def section(name: str) -> str:
    heading, pair = {
        "t1w": ("T1w: sex, IXI Guy's to Hammersmith", PAIRS["guys-hh-sex"]),
        "connectome": ("Connectomes: sex, SWU4 to MRN", PAIRS["swu4-mrn"]),
        "features": (
            "FreeSurfer tables: autism, ABIDE's other sites to NYU",
            Pair("freesurfer-nyu", FREESURFER, FREESURFER, "diagnosis", "test", "NYU"),
        ),
    }[name]
    figures = deep(pair)
    shallow = overall_figures(pair.evaluate(SHALLOW))
    listed = lambda entry: ":" not in entry or entry.endswith("network-only")  # noqa: E731
    parts = [f"## {heading}\n", table(figures, listed), "In 5 x 5 folds:\n", table(shallow)]
    if name != "features":
        idle = f"{pair.method}:no-pretraining"
        parts += [
            f"### Ablations of {pair.method.upper()}\n",
            table(figures, lambda e: e.split(":")[0] == pair.method and e != idle, pair.method),
        ]
    return "\n".join(parts)


def depression() -> str:
    out = scratch("comparison/depression")
    bids_app.evaluate(
        dataset("t1w/depression"),
        out,
        label_column="group",
        classes=["control", "depr"],
        methods=["cda", "linear"],
        repeats=1,
        steps=300,
        derivatives=preprocessed("depression"),
        work_dir=scratch("work"),
    )
    figures = overall_figures(out)
    learned = figures.loc[[(method, "AUC") for method in ("source-only", "cda", "linear")]]
    verdict = (
        "No method's interval lies above chance, so no depression model is bundled."
        if (learned.ci_low <= 0.5).all()
        else "An interval lies above chance, in one small cohort and without correction."
    )
    return "\n".join(
        [
            "## Depression against control\n",
            f"72 people of one site, in five folds, with 300 steps. {verdict}\n",
            table(figures, lambda entry: ":" not in entry),
        ]
    )


if __name__ == "__main__":
    names = sys.argv[1:] or ["t1w", "connectome", "features", "depression"]
    text = "\n".join(
        [INTRODUCTION, *(depression() if n == "depression" else section(n) for n in names)]
    )
    if sys.argv[1:]:
        print(text)
    else:
        PAGE.write_text(text, encoding="utf-8")
