"""One input file, known by its BIDS name."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

from ..digests import file_digest, fingerprint

Kind = Literal["t1w", "connectome", "features", "dwi"]


def parse_name(name: str) -> tuple[dict[str, str], str]:
    """A file name's entities, in the order written, and its suffix."""
    *parts, suffix = name.split(".")[0].split("_")
    pairs = (part.partition("-") for part in parts)
    return {key: value for key, _, value in pairs}, suffix


@dataclass(frozen=True)
class Scan:
    """`path` is under the dataset's `root`. `skipped` says why it will get no prediction.

    `companions` are other files that the result depends on, such as a diffusion scan's T1w. A
    connectome has an `atlas` and a `measure` where its file names them. A row of a features table
    brings its `values`.
    """

    root: Path
    path: Path
    kind: Kind
    entities: dict[str, str]
    datatype: str
    skipped: str | None = None
    companions: tuple[Path, ...] = ()
    atlas: str | None = None
    measure: str | None = None
    values: dict[str, float] | None = None

    @property
    def participant(self) -> str:
        return f"sub-{self.entities['sub']}"

    @property
    def session(self) -> str | None:
        return f"ses-{self.entities['ses']}" if "ses" in self.entities else None

    @property
    def name(self) -> str:
        return self.path.relative_to(self.root).as_posix()

    @property
    def title(self) -> str:
        """Tells scans apart in messages, where several are rows of one table."""
        return self.name if self.values is None else f"{self.stem} of {self.name}"

    @property
    def stem(self) -> str:
        """What every output's name starts with."""
        replaced = () if self.skipped else ("space", "desc")
        kept = (item for item in self.entities.items() if item[0] not in replaced)
        return "_".join(f"{key}-{value}" for key, value in kept)

    @cached_property
    def digest(self) -> str:
        """Identifies the content, whatever the name. Empty where a file cannot be read."""
        if self.values is not None:
            return fingerprint(sorted(self.values.items()))
        try:
            digests = [file_digest(path) for path in (self.path, *self.companions)]
        except OSError:
            return ""
        return digests[0] if self.kind == "t1w" else fingerprint(digests, self.atlas, self.measure)
