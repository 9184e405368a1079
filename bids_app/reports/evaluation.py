"""The evaluation's page, and its tables as TSV and LaTeX."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..boilerplate.formats import latex_text
from ..outputs.files import read_json, write_table, write_text
from ..outputs.names import FolderFiles
from .pages import write_page

HEADINGS = {
    "AUC": "AUC",
    "ACC": "ACC",
    "SEN": "SEN",
    "SPE": "SPE",
    "F1": "F1",
    "balanced_accuracy": "Balanced accuracy",
}
OPEN_SET = {
    "known_recall": "Known recall",
    "unknown_recall": "Unknown recall",
    "harmonic_recall": "Harmonic mean",
    "unknown_AUROC": "Unknown AUROC",
}
Metrics = Mapping[tuple[str, str, str | None], Mapping[str, Any]]


@dataclass(frozen=True)
class Table:
    name: str
    heading: str
    columns: list[str]
    rows: list[list[str]]


def write_evaluation_page(out_dir: Path) -> Path:
    files = FolderFiles(out_dir)
    summary = read_json(files.log("evaluation.json"))
    tables = evaluation_tables(summary)
    for stale in out_dir.glob("evaluation_table-*"):
        stale.unlink()
    for table in tables:
        rows = (dict(zip(table.columns, row, strict=True)) for row in table.rows)
        write_table(files.table(table.name), table.columns, rows)
        write_text(files.table(table.name, "tex"), _as_latex(table))
    return write_page(out_dir, "evaluation", "evaluation.html", summary=summary, tables=tables)


def evaluation_tables(summary: Mapping[str, Any]) -> list[Table]:
    metrics = {
        (":".join(filter(None, (row["method"], row["variant"]))), row["metric"], row["class"]): row
        for row in summary["metrics"]
    }
    entries = list(summary["confusion"])
    methods = [entry for entry in entries if ":" not in entry]
    ablated = {entry.partition(":")[0] for entry in entries if ":" in entry}
    tables = [_overall("methods", "Methods", methods, metrics, HEADINGS, "AUC")]
    if ablated:
        chosen = [entry for entry in entries if entry.partition(":")[0] in ablated]
        tables.append(
            _overall("ablations", "Ablations and sweeps", chosen, metrics, HEADINGS, "AUC")
        )
    if (entries[0], "unknown_AUROC", None) in metrics:
        tables.append(_overall("openset", "Open set", entries, metrics, OPEN_SET, "unknown_AUROC"))
    cells = [(metric, name) for name in summary["classes"] for metric in ("ACC", "SEN")]
    rows = [[entry, *(_cell(metrics[entry, *cell]) for cell in cells)] for entry in methods]
    columns = ["Method", *(f"{metric} {name}" for metric, name in cells)]
    return [
        *tables,
        Table("evaluation_table-classes", "Each class against the rest", columns, rows),
    ]


def _overall(
    name: str,
    heading: str,
    entries: Sequence[str],
    metrics: Metrics,
    shown: Mapping[str, str],
    tested: str,
) -> Table:
    rows = []
    for entry in entries:
        row = metrics[entry, tested, None]
        tests = [
            f"{row[key]:.3f}" if _is_number(row.get(key)) else "" for key in ("p_holm", "p_ttest")
        ]
        span = f"{_percent(row['ci_low'])} to {_percent(row['ci_high'])}"
        rows.append(
            [entry, *(_cell(metrics[entry, metric, None]) for metric in shown), span, *tests]
        )
    columns = ["Method", *shown.values(), f"{shown[tested]}, 95%", "p, Holm", "p, t-test"]
    # One fold leaves the t-test nothing to pair.
    width = len(columns) - (not any(row[-1] for row in rows))
    return Table(f"evaluation_table-{name}", heading, columns[:width], [r[:width] for r in rows])


def _is_number(value: float | None) -> bool:
    return value is not None and math.isfinite(value)


def _percent(value: float) -> str:
    return f"{100 * value:.1f}" if _is_number(value) else "n/a"


def _cell(row: Mapping[str, Any]) -> str:
    return _percent(row["value"]) + (
        f" \u00b1 {_percent(row['sd'])}" if _is_number(row["sd"]) else ""
    )


def _as_latex(table: Table) -> str:
    header, *body = (
        " & ".join(latex_text(cell).replace("\u00b1", r"$\pm$") for cell in row) + r" \\"
        for row in (table.columns, *table.rows)
    )
    opening = f"\\begin{{tabular}}{{l{'r' * (len(table.columns) - 1)}}}"
    return "\n".join(
        [opening, r"\hline", header, r"\hline", *body, r"\hline", r"\end{tabular}", ""]
    )
