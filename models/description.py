"""What `model.json` holds. Reading it needs no torch."""

from __future__ import annotations

import math
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from .grid import volume_shape
from .methods.registry import METHODS
from .settings import Frozen, Settings

FORMAT = 1
MAX_NODES = 2000
MAX_FEATURES = 20_000
MAX_CLASSES = 50
UNKNOWN = "unknown"
PRETRAINED = "pretrained-encoders"
Text = Annotated[str, Field(max_length=4000)]


class InputSpec(Frozen):
    """What a model takes, and what it learned of its scale from the source."""

    kind: Literal["t1w", "connectome", "features"]
    shape: tuple[Annotated[int, Field(ge=1, le=MAX_FEATURES)], ...]
    registration: Literal["greedy", "syn", "affine"] | None = None
    landmarks: tuple[float, ...] = ()
    names: tuple[Text, ...] = ()
    atlas: Text | None = None
    measure: Text | None = None
    scale: Literal["count", "correlation", "plain"] = "plain"
    centre: tuple[float, ...] = ()

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        side = self.shape[0] if self.shape else 0
        valid = {
            "t1w": len(self.shape) == 4 and len(self.landmarks) == 13,
            "connectome": self.shape == (side, side) and side <= MAX_NODES,
            "features": self.shape == (len(self.centre),) == (len(self.names),),
        }
        if not valid[self.kind] or len(self.names) not in (0, side):
            raise ValueError(f"shape, names and scale do not describe a {self.kind} input")
        return self

    @property
    def size(self) -> int:
        return math.prod(self.shape)


class Training(Frozen):
    """The source cohort, in totals."""

    dataset: Text = ""
    people: int = 0
    class_people: tuple[int, ...] = ()
    stripped_share: float | None = None
    held_out_people: int = 0
    held_out_auc: float | None = None
    held_out_balanced_accuracy: float | None = None
    pretrained: bool = False
    seed: int = 0


class Adaptation(Frozen):
    """One adaptation. Where it was not `applied`, the model is the source model."""

    dataset: Text = ""
    people: int
    with_source: bool
    applied: bool
    reason: Text | None = None
    estimated_shares: tuple[float, ...] = ()


class Card(Frozen):
    """What only the model's author knows."""

    name: Text | None = None
    predicts: Text | None = None
    data: Text | None = None
    licence: Text | None = None
    results: Text | None = None
    limits: Text | None = None


class Description(Frozen):
    format: Literal[1] = 1
    software: Text = ""
    request: Text = ""
    method: Text
    label: Text
    classes: Annotated[tuple[Text, ...], Field(max_length=MAX_CLASSES)]
    input: InputSpec
    settings: Settings
    training: Training = Training()
    adaptation: Adaptation | None = None
    map_domains: tuple[Text, Text] | None = None
    card: Card = Card()

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.method != PRETRAINED:
            if self.method not in METHODS:
                raise ValueError(f"there is no method {self.method!r}")
            if self.input.kind not in METHODS[self.method].kinds:
                raise ValueError(f"{self.method} does not take {self.input.kind} input")
            if len(set(self.classes)) < max(2, len(self.classes)):
                raise ValueError("it needs two or more different classes")
        if self.input.kind == "t1w" and self.input.shape != volume_shape(self.settings.grid):
            raise ValueError("the input's shape is not that of the grid")
        return self

    @property
    def predicts(self) -> str:
        return self.card.predicts or f"{self.label} ({' or '.join(self.classes)})"
