"""What the methods text is written from."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class ModelRecord:
    """`settings`, `training` and `adaptation` are those sections of model.json."""

    method: str
    predicts: str
    kind: str
    scale: str
    settings: Mapping[str, Any]
    training: Mapping[str, Any]
    adaptation: Mapping[str, Any] | None
    has_maps: bool


@dataclass(frozen=True)
class EvaluationRecord:
    methods: Sequence[str]
    folds: int
    repeats: int
    with_source: bool
    draws: int


@dataclass(frozen=True)
class RunRecord:
    """`steps` are the preprocessing steps that any scan went through."""

    versions: Mapping[str, str]
    steps: Sequence[str]
    model: ModelRecord | None = None
    evaluation: EvaluationRecord | None = None


@dataclass(frozen=True)
class Cite:
    key: str


# Text is never parsed, so nothing in a user's label can become markup or a citation.
Paragraph = list[str | Cite]
