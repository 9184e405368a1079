"""The `--config` file: model settings, and the sections that are not about one model."""

from __future__ import annotations

import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import Field, ValidationError

from .errors import UsageError
from .models.description import Card
from .models.errors import ModelError
from .models.presets import changed
from .models.settings import Frozen, Settings, explain
from .request import Location


class DwiSettings(Frozen):
    """Tractography."""

    streamlines: int = Field(default=300_000, ge=100, le=10**8, description="Streamlines to count.")


class Sections(Frozen):
    card: Card = Card()
    dwi: DwiSettings = DwiSettings()
    sweep: dict[str, dict[str, list[Any]]] = Field(default_factory=dict)


@dataclass(frozen=True)
class Config:
    """`changes` is {section: {key: value}} of `models.settings.Settings`."""

    changes: dict[str, Any] = field(default_factory=dict)
    sections: Sections = field(default_factory=Sections)


def read_toml(path: Location) -> dict[str, Any]:
    try:
        return tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise UsageError(f"{path} is not valid TOML: {error}.") from error


def read_config(path: Location | None) -> Config:
    content = read_toml(path) if path else {}
    own = {name: content.pop(name) for name in Sections.model_fields if name in content}
    if "preset" in content:
        raise UsageError(f"{path} sets the preset. Give that with --preset.")
    try:
        config = Config(content, Sections.model_validate(own))
        changed(Settings(), content)
        for section, keys in config.sections.sweep.items():
            for key, values in keys.items():
                changed(Settings(), *({section: {key: value}} for value in values))
    except ValidationError as error:
        raise UsageError(f"{path}: Invalid setting. {explain(error)}.") from error
    except ModelError as error:
        raise UsageError(f"{path}: {error}") from error
    return config
