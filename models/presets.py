"""The two presets, as changes to the default settings."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError

from .errors import ModelError
from .settings import Settings, explain

Changes = Mapping[str, Any]
TRANSFORMERS = ("tat", "tvt", "ssrt")
UNCHANGED_VIEW = {
    "flip": False,
    "scale": 0,
    "degrees": 0,
    "shift_mm": 0,
    "elastic_mm": 0,
    "scanner": 0,
    "noise": 0,
}

COMPACT_EXTRAS: Changes = {"extras": {"align_site": True, "linear_member": True}}
COMPACT_TRANSFORMER: Changes = {
    "training": {"steps": 800, "source_share": 0.7},
    "weak": Settings().still.model_dump(),
}
COMPACT_TABLES: Changes = {
    "network": {"patch": None},
    "extras": {"linear_c": 0.01},
    "training": {"steps": 500, "source_share": 0.6, "batch": 32},
    "weak": UNCHANGED_VIEW | {"noise": 1.0},
    "strong": UNCHANGED_VIEW | {"noise": 1.5},
}
COMPACT_CONNECTOMES: Changes = {"extras": {"linear_c": None, "linear_say": 3}}
PAPER: Changes = {
    "preset": "paper",
    "grid": {
        "spacing_mm": 2,
        "box_mm": (176, 208, 176),
        "images": ("warped",),
        "detail_mm": 0,
        "edges": "published",
    },
    "network": {"position_gain": False, "standardise": False},
    "training": {"optimiser": "sgd", "adaptation_rate": 1, "update_batchnorm": True},
    "extras": {"average_flips": False, "calibrate": False, "safeguards": False},
    "open_set": {"score": "entropy", "tau": 0.8},
}
PAPER_CDA: Changes = {
    "network": {
        "cnn": "resnet34",
        "patch": 8,
        "width": 256,
        "depth": 6,
        "heads": 6,
        "head_width": 64,
        "mlp": 512,
        "qkv_bias": False,
        "dropout": 0.2,
        "embedding_dropout": 0.1,
        "features": 512,
    },
    "training": {
        "steps": 5000,
        "source_share": 0.6,
        "batch": 4,
        "rate": 5e-4,
        "cnn_rate": 5e-4,
        "vit_rate": 1e-4,
        "discriminator_rate": 5e-3,
        "weight_decay": 5e-4,
        "schedule": "constant",
        "warm_up": 0,
        "clip": None,
    },
    "weak": UNCHANGED_VIEW | {"flip": True, "scale": 0.1, "degrees": 5},
    "strong": UNCHANGED_VIEW | {"scale": 0.2, "degrees": 20, "shift_mm": 10, "elastic_mm": 7},
    "cda": {"interleave": False, "shared_classifiers": False, "still_vit": False, "debias": False},
}
PAPER_TAT: Changes = {
    "network": {
        "patch": None,
        "patches_per_side": 17,
        "width": 384,
        "depth": 12,
        "heads": 6,
        "head_width": 64,
        "mlp": 1536,
        "dropout": 0.1,
        "embedding_dropout": 0.1,
        "imagenet": "timm/vit_small_patch16_224.augreg_in21k_ft_in1k",
    },
    # 10,000 steps for the source-only model, then the published 10,000 from the same start.
    "training": {
        "steps": 20000,
        "source_share": 0.5,
        "restart": True,
        "batch": 16,
        "rate": 0.06,
        "vit_rate": 0.006,
        "discriminator_rate": 0.006,
        "weight_decay": 0,
    },
    "weak": UNCHANGED_VIEW,
    "strong": UNCHANGED_VIEW,
}


def preset_settings(preset: str, method: str, kind: str) -> Settings:
    """The settings of `method` on inputs of `kind`, before the user's own changes."""
    layers: list[Changes] = []
    if preset == "compact":
        layers += [COMPACT_EXTRAS] if method in ("cda", "tat") else []
        layers += [COMPACT_TRANSFORMER] if method in TRANSFORMERS else []
        layers += [COMPACT_TABLES] if kind != "t1w" else []
        layers += [COMPACT_CONNECTOMES] if kind == "connectome" else []
    elif method in TRANSFORMERS or kind == "connectome":
        layers += [PAPER, PAPER_TAT] + ([{"network": {"patch": 16}}] if kind == "t1w" else [])
    else:
        layers += [PAPER, PAPER_CDA]
    if kind == "features" or method in ("linear", "combat"):
        layers += [{"network": {"standardise": True}}]
    return changed(Settings(), *layers)


def changed(settings: Settings, *layers: Changes) -> Settings:
    """`settings` with each layer of {section: {key: value}} laid over it in turn."""
    merged = settings.model_dump()
    for layer in layers:
        for section, value in layer.items():
            both = isinstance(value, Mapping) and isinstance(merged.get(section), dict)
            merged[section] = {**merged[section], **value} if both else value
    try:
        return Settings.model_validate(merged)
    except ValidationError as error:
        raise ModelError(f"Invalid setting. {explain(error)}.") from error
