"""Every method, and what it can be asked to do. Reading this imports none of them."""

from __future__ import annotations

from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .base import Method

EVERY_KIND = ("t1w", "connectome", "features")
PATCHED = ("t1w", "connectome")


@dataclass(frozen=True)
class Entry:
    """`where` is module.Class. Methods of one `family` have the same source stage.

    A method that `keeps_rows` holds source scans, so it is never saved, and takes T1w scans as
    regional measures.
    """

    where: str
    family: str
    kinds: tuple[str, ...] = EVERY_KIND
    source_free: bool = False
    keeps_rows: bool = False

    def can_be_pretrained(self, kind: str) -> bool:
        """Whether it has a ViT or a CNN, which is what `pretrain` makes."""
        has_cnn = kind == "t1w" and self.family in ("cda", "encoder", "shot")
        return has_cnn or self.family == "vit"


METHODS = {
    "cda": Entry("cda.Cda", "cda", ("t1w",), source_free=True),
    "tat": Entry("tat.Tat", "vit", PATCHED, source_free=True),
    "source-only": Entry("source_only.SourceOnly", "encoder", source_free=True),
    "linear": Entry("linear.Linear", "linear", source_free=True),
    "adabn": Entry("adabn.AdaBn", "encoder", source_free=True),
    "combat": Entry("combat.ComBat", "linear", source_free=True),
    "tca": Entry("tca.Tca", "tca", keeps_rows=True),
    "jda": Entry("jda.Jda", "jda", keeps_rows=True),
    "sca": Entry("sca.Sca", "sca", keeps_rows=True),
    "dan": Entry("dan.Dan", "encoder"),
    "dann": Entry("dann.Dann", "encoder"),
    "deepcoral": Entry("deepcoral.DeepCoral", "encoder"),
    "adda": Entry("adda.Adda", "encoder"),
    "daan": Entry("daan.Daan", "encoder"),
    "bnm": Entry("bnm.Bnm", "encoder"),
    "dsan": Entry("dsan.Dsan", "encoder"),
    "shot++": Entry("shot.Shot", "shot", source_free=True),
    "tvt": Entry("tvt.Tvt", "vit", PATCHED),
    "ssrt": Entry("ssrt.Ssrt", "vit", PATCHED),
}
DEFAULT_METHODS = {"t1w": "cda", "connectome": "tat", "features": "linear"}


def method_class(name: str) -> type[Method]:
    module, _, member = METHODS[name].where.partition(".")
    found: type[Method] = getattr(import_module(f".{module}", __package__), member)
    return found
