"""Which scans were asked for: by participant, session and `--bids-filter-file`."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from ..errors import UsageError
from ..request import Location, Request
from .participants import bare

FILE_PARTS = ("datatype", "suffix", "extension")


@cache
def entity_names() -> dict[str, str]:
    """The standard's entities, in its order, from long name to the key used in file names."""
    from bidsschematools.data import load

    schema = json.loads(load.readable("schema.json").read_bytes())
    return {
        name: schema["objects"]["entities"][name]["name"] for name in schema["rules"]["entities"]
    }


@dataclass(frozen=True)
class Selection:
    """`filters` is {kind: {entity: allowed values}}; None allows absence, and * any value."""

    participants: tuple[str, ...] = ()
    sessions: tuple[str, ...] = ()
    filters: Mapping[str, Mapping[str, list[Any]]] = field(default_factory=dict)
    atlas: str | None = None
    measure: str | None = None

    @classmethod
    def of(cls, request: Request) -> Selection:
        return cls(
            tuple(dict.fromkeys(bare(label) for label in request.participant_label)),
            tuple(bare(label, "ses") for label in request.session_label),
            _read_filters(request.bids_filter_file) if request.bids_filter_file else {},
            request.connectome_atlas,
            request.connectome_measure,
        )

    def accepts(self, kind: str, entities: Mapping[str, str]) -> bool:
        if self.participants and entities["sub"] not in self.participants:
            return False
        if self.sessions and entities.get("ses") not in self.sessions:
            return False
        return all(
            any(_matches(key, entities.get(key), each) for each in allowed)
            for key, allowed in self.filters.get(kind, {}).items()
        )


def _matches(key: str, value: str | None, wanted: Any) -> bool:
    if wanted in (None, "<Query.NONE: 1>"):
        return value is None
    if wanted in ("*", "<Query.ANY: 2>", "<Query.REQUIRED: 2>"):
        return value is not None
    if value and value.isdigit() and str(wanted).isdigit() and key in ("run", "echo"):
        return int(value) == int(wanted)
    return wanted == "<Query.OPTIONAL: 3>" or value == str(wanted)


def _read_filters(path: Location) -> dict[str, dict[str, list[Any]]]:
    try:
        content = json.loads(Path(path).read_bytes())
    except ValueError as error:
        raise UsageError(f"{path} is not valid JSON: {error}.") from error
    if not isinstance(content, dict) or not all(isinstance(q, dict) for q in content.values()):
        raise UsageError(f'{path} must look like {{"t1w": {{"acquisition": "mprage"}}}}.')
    keys = {key: key for key in (*entity_names().values(), "stat", "meas")} | entity_names()
    keys["ceagent"] = "ce"
    if unknown := {name for query in content.values() for name in query} - {*keys, *FILE_PARTS}:
        raise UsageError(f"{path} filters on {', '.join(sorted(unknown))}, which is no entity.")
    return {
        kind.casefold(): {
            keys[name]: value if isinstance(value, list) else [value]
            for name, value in query.items()
            if name not in FILE_PARTS
        }
        for kind, query in content.items()
    }
