"""The ablations of both papers, and of `compact`, as changes to the settings."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from .methods.registry import METHODS
from .settings import Settings


@dataclass(frozen=True)
class Variant:
    changes: dict[str, Any] = field(default_factory=dict)
    adapts: bool = True
    with_source: bool = True
    pretrained: bool = True


SHARED = {
    "unadapted": Variant(adapts=False),
    "source-free": Variant(with_source=False),
    "no-pretraining": Variant({"network": {"imagenet": None}}, pretrained=False),
    "no-alignment": Variant({"extras": {"align_site": False}}),
    "network-only": Variant({"extras": {"align_site": False, "linear_member": False}}),
}
VARIANTS = {
    "cda": {
        "S1": Variant({"cda": {"stages": (1,)}}),
        "S12": Variant({"cda": {"stages": (1, 2)}}),
        "S13": Variant({"cda": {"stages": (1, 3)}}),
        "S23": Variant({"cda": {"stages": (2, 3)}}),
        "cnn+cnn": Variant({"cda": {"backbones": ("cnn", "cnn")}}),
        "vit+vit": Variant({"cda": {"backbones": ("vit", "vit")}}),
        "vit-to-cnn": Variant({"cda": {"teachers": ("vit",)}}),
        "cnn-to-vit": Variant({"cda": {"teachers": ("cnn",)}}),
        "vit-inference": Variant({"cda": {"inference": "vit"}}),
        "reversed": Variant({"cda": {"explorer": "cnn"}}),
        **SHARED,
    },
    "tat": {
        "no-global": Variant({"tat": {"alpha": 0}}),
        "no-local": Variant({"tat": {"beta": 0}}),
        **SHARED,
    },
    "linear": {"no-scaling": Variant({"comparison": {"site_scaling": False}})},
}


def source_stage(method: str, settings: Settings) -> tuple[str, dict[str, Any]]:
    """The method whose source stage this one starts from, and the settings that stage reads."""
    family = METHODS[method].family
    base = next(name for name, entry in METHODS.items() if entry.family == family)
    read = settings.model_dump(include={"preset", "grid", "network", "training", "weak"})
    for name in ("adaptation_rate", "discriminator_rate", "restart", "update_batchnorm"):
        del read["training"][name]
    if method == "cda":
        cda = settings.cda
        read["cda"] = (
            1 in cda.stages, cda.backbones, cda.focal_gamma, cda.shared_classifiers, cda.still_vit,
            settings.still,
        )  # fmt: skip
    return base, read
