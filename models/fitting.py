"""Training a model on its source."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import torch

from .augmentation import augment
from .calibration import member_scales
from .cohort import SMALLEST_GROUP, LabelledCohort
from .description import Description
from .initialisation import load_imagenet, load_pretrained
from .metrics import headline
from .model import Model
from .networks.vit import VisionTransformer
from .settings import ViewSettings
from .shares import leads
from .training import Trainer

SIMULATED_SCANNERS = {"t1w": ViewSettings(flip=False, scanner=1.0, noise=0.05)}
SIMULATED_NOISE = ViewSettings(noise=0.3)
# With no one held out: how much of the gap between classes new scans keep, and its most in SDs.
UNTESTED_SHARE, UNTESTED_GAP = 0.5, 2.0


def new_model(description: Description, trainer: Trainer, init: Path | None = None) -> Model:
    """An untrained model, the same for the same seed."""
    with trainer.seeded("initial weights"):
        model = Model(description)
    if init:
        load_pretrained(model.method, init)
    elif imagenet := description.settings.network.imagenet:
        for module in model.method.modules():
            if isinstance(module, VisionTransformer):
                load_imagenet(module, imagenet)
    return model.to(trainer.device)


def train_model(
    description: Description, source: LabelledCohort, trainer: Trainer, init: Path | None = None
) -> Model:
    """Fit on most of the source, and calibrate on the people held out."""
    model = new_model(description, trainer, init)
    training, held_out = source.split(description.settings.training.held_out, trainer.seed)
    model.alignment.fit_source(training)
    model.method.fit(training, trainer)
    c = model.fit_linear(training, description.settings.extras.linear_c)
    calibrate(model, training, held_out)
    _fit_first_maps(model, source, trainer)
    facts = {
        "people": source.head_count,
        "class_people": tuple(
            len(set(source.people[source.labels == k])) for k in range(len(description.classes))
        ),
        "pretrained": bool(init or description.settings.network.imagenet),
        "seed": trainer.seed,
    }
    if held_out:
        auc, accuracy = headline(held_out.labels, model.predict(held_out).probabilities)
        facts |= {
            "held_out_people": held_out.head_count,
            "held_out_auc": round(auc, 3),
            "held_out_balanced_accuracy": round(accuracy, 3),
        }
    if held_out:
        # The linear member's scale is known now. At the same C, a few more scans hardly change it.
        model.fit_linear(source, c)
    model.describe(training=description.training.model_copy(update=facts))
    return model


def calibrate(model: Model, training: LabelledCohort, held_out: LabelledCohort | None) -> None:
    """Set the temperature, and what a typical source scan of each class looks like to the model."""
    reference = held_out or training
    labels = torch.from_numpy(reference.labels)
    extras = model.description.settings.extras
    if extras.calibrate and (held_out or model.linear):
        members = model.method.collect(lambda x: model.members(x).logits, reference).cpu()
        weights = torch.from_numpy(reference.balanced_weights())
        model.member_scales.copy_(member_scales(members, labels, weights, extras.linear_say))
    if reference.head_count >= SMALLEST_GROUP:
        logits, _, scores = model.scored(reference.chunks(model.device))
        model.novelty.fit_reference(scores)
        if held_out and held_out.smallest_class() >= SMALLEST_GROUP:
            model.held_out_leads.fit(leads(logits), labels)
        elif training.smallest_class() >= SMALLEST_GROUP:
            # A model has its own training scans in tight clusters far apart, as no site will be.
            known = leads(model.scored(training.chunks(model.device))[0] if held_out else logits)
            model.held_out_leads.fit(known, torch.from_numpy(training.labels))
            if held_out:
                model.held_out_leads.rescale(leads(logits), labels)
            else:
                model.held_out_leads.temper(UNTESTED_SHARE, UNTESTED_GAP)


def _fit_first_maps(model: Model, source: LabelledCohort, trainer: Trainer) -> None:
    """Before there is a target, the discriminator tells the source's own domains apart."""
    embedding = model.method.patch_embedding()
    if not embedding or not model.discriminator or source.head_count < SMALLEST_GROUP:
        return
    device, description = model.device, model.description
    model.discriminator.fit_source(embedding, lambda: model.patches(source.chunks(device)))
    names, counts = np.unique(source.sites, return_counts=True)
    largest = source.sites == names[counts.argmax()]
    sides = [source.subset(np.flatnonzero(side)) for side in (largest, ~largest)]
    if min(side.head_count for side in sides) >= SMALLEST_GROUP:
        model.discriminator.fit(*(model.patches(side.chunks(device)) for side in sides))
        model.describe(map_domains=("the largest training site", "the other training sites"))
        return
    view = SIMULATED_SCANNERS.get(description.input.kind, SIMULATED_NOISE)
    spacing = description.settings.grid.spacing_mm
    with trainer.seeded("simulated scanners"):
        views = (augment(chunk, view, spacing) for chunk in source.chunks(device))
        model.discriminator.fit(None, model.patches(views))
    model.describe(map_domains=("the training cohort", "its scanner-style augmentations"))
