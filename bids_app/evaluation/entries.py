"""From `--methods` and the sweeps of `--config` to the rows of the comparison."""

from __future__ import annotations

from dataclasses import dataclass

from ..errors import UsageError
from ..model_choice import check_method, choose_settings
from ..models.methods.registry import DEFAULT_METHODS, METHODS
from ..models.presets import changed
from ..models.settings import Settings
from ..models.variants import VARIANTS, Variant
from ..session import Session


@dataclass(frozen=True)
class Entry:
    method: str
    name: str | None
    variant: Variant
    settings: Settings


def choose_entries(session: Session, kind: str) -> list[Entry]:
    """Source-only always, and beside CDA and TAT their own networks unadapted."""
    asked: dict[tuple[str, str | None], Variant] = {("source-only", None): Variant()}
    for argument in session.request.methods or [session.request.method or DEFAULT_METHODS[kind]]:
        method, _, name = argument.partition(":")
        suitable = [each for each, entry in METHODS.items() if kind in entry.kinds]
        for each in suitable if method == "all" else [check_method(method, kind, saved=False)]:
            asked |= _variants(each, name)
    methods = dict.fromkeys(method for method, _ in asked if method != "source-only")
    for section, keys in session.config.sections.sweep.items():
        for method in (each for each in methods if section not in METHODS or section == each):
            for key, values in keys.items():
                asked |= {(method, f"{key}={v}"): Variant({section: {key: v}}) for v in values}
    settings = {method: choose_settings(session, method, kind) for method in dict(iter(asked))}
    entries = [
        Entry(method, name, variant, changed(settings[method], variant.changes))
        for (method, name), variant in asked.items()
    ]
    return sorted(entries, key=lambda entry: list(settings).index(entry.method))


def _variants(method: str, name: str) -> dict[tuple[str, str | None], Variant]:
    known = VARIANTS.get(method, {})
    if name not in ("", "all", *known):
        raise UsageError(f"{method} has no variant {name!r}. It has: {', '.join(known) or 'none'}.")
    if name in known:
        return {(method, name): known[name]}
    companions = [each for each in known if name or each in ("unadapted", "no-scaling")]
    return {(method, None): Variant(), **{(method, each): known[each] for each in companions}}
