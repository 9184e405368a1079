"""Losses, pseudo-label acceptance and predicted class shares, as training went."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from .files import write_table
from .names import FolderFiles


def named_history(
    history: Sequence[Mapping[str, Any]], classes: Sequence[str]
) -> list[dict[str, Any]]:
    names = {f"share_{number}": f"share_{name}" for number, name in enumerate(classes)}
    return [{names.get(key, key): value for key, value in row.items()} for row in history]


def write_training_log(
    files: FolderFiles, history: Sequence[Mapping[str, Any]], classes: Sequence[str]
) -> None:
    rows = named_history(history, classes)
    columns = dict.fromkeys(["phase", "step", *(key for row in rows for key in row)])
    write_table(files.log("training.tsv"), list(columns), rows)
