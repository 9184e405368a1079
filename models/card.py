"""The model card that goes in every model folder."""

from __future__ import annotations

import html
import re

from .description import PRETRAINED, Description

RESEARCH_ONLY = "For research only. Not a medical device, and not for decisions about a person."
INPUTS = {
    "t1w": "T1-weighted MRI of a whole brain",
    "connectome": "connectomes",
    "features": "tables of measures",
}


def model_card(description: Description) -> str:
    card, spec, training = description.card, description.input, description.training
    takes = INPUTS[spec.kind] + (f", {spec.shape[0]} nodes" if spec.kind == "connectome" else "")
    facts = {
        "Takes": ", ".join(filter(None, (takes, spec.atlas, spec.measure))),
        "Method": f"{description.method}, {description.settings.preset} preset",
        "Trained on": f"{training.people} people of {training.dataset or 'an unnamed dataset'}",
    }
    if description.method != PRETRAINED:
        counts = zip(description.classes, training.class_people, strict=False)
        facts = {"Predicts": description.predicts, **facts}
        facts["Classes"] = ", ".join(f"{name} ({people})" for name, people in counts)
    if training.held_out_auc is not None:
        facts["At the source"] = (
            f"AUC {training.held_out_auc:.2f} and balanced accuracy "
            f"{training.held_out_balanced_accuracy:.2f} on {training.held_out_people} held-out "
            "people. Expect less at another site."
        )
    if adaptation := description.adaptation:
        facts["Adaptation"] = (
            f"to {adaptation.people} unlabelled people of {adaptation.dataset}"
            if adaptation.applied
            else f"not applied. {adaptation.reason}"
        )
    sections = {
        "Data": card.data,
        "External results": card.results,
        "Limits": card.limits,
        "Licence": card.licence,
    }
    lines = [f"# {_plain(card.name or 'CrossDx model')}", "", RESEARCH_ONLY, ""]
    lines += [f"- **{name}:** {_plain(text)}" for name, text in facts.items()]
    for title, text in sections.items():
        lines += ["", f"## {title}", "", _plain(text or "Not stated.")]
    return "\n".join([*lines, "", f"Made with {_plain(description.software)}.", ""])


def _plain(text: str) -> str:
    return re.sub(r"([\\`*\[\]])", r"\\\1", html.escape(text.strip(), quote=False))
