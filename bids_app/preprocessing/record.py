"""What preprocessing did to one scan. It is written last, so it also marks the work as done."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Literal

from ..outputs.files import read_json, write_json
from ..outputs.names import ScanFiles


@dataclass(frozen=True)
class Recipe:
    """The settings that decide a preprocessed image. An output folder has one."""

    registration: Literal["greedy", "syn", "affine"] = "greedy"
    skull_strip: Literal["auto", "skip", "force"] = "auto"


@dataclass(frozen=True)
class Record:
    """`reason` is why the scan failed. `digest` is empty where trying again could succeed."""

    scan: str
    digest: str
    settings: dict[str, str]
    reason: str | None = None
    notes: list[str] = field(default_factory=list)
    quality: dict[str, float | None] = field(default_factory=dict)
    steps: list[str] = field(default_factory=list)
    atlas: str | None = None

    @classmethod
    def load(cls, path: Path) -> Record | None:
        try:
            return cls(**read_json(path))
        except TypeError:
            return None

    def save(self, path: Path) -> None:
        write_json(path, asdict(self))

    def products(self, files: ScanFiles) -> list[Path]:
        """What a scan that passed has on disk. A diffusion scan is one with an `atlas`."""
        if self.atlas:
            return [files.connectome(self.atlas)]
        return [files.mask, files.image, files.affine_image, files.transform]
