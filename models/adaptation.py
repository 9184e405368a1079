"""Adapting a trained model to a site, and declining to where that could do harm."""

from __future__ import annotations

import copy
from pathlib import Path

import numpy as np
from torch import Tensor

from .batch import Domains
from .cohort import SMALLEST_GROUP, Cohort, LabelledCohort
from .description import Adaptation
from .fitting import new_model
from .methods.base import GradientMethod
from .model import Model
from .shares import leads
from .site_estimate import SiteEstimate, estimate_site
from .training import Trainer

FEWEST_PEOPLE = 20
# Knowing nothing of a cohort of two classes, that risk is 0.3.
LARGEST_RISK = 0.4
MOST_SHARE_CHANGE = 0.3
LEAST_KNOWN_SHARE = 0.6


def adapt_model(
    model: Model,
    target: Cohort,
    source: LabelledCohort | None,
    trainer: Trainer,
    dataset: str = "",
    init: Path | None = None,
    open_set: bool = False,
) -> Model:
    """A new model, whose description says whether it was adapted and, if not, why."""
    if isinstance(target, LabelledCohort):
        raise TypeError("A target cohort may not have labels.")
    known = likely_known(model, target) if open_set else target
    site = estimate_site(model, known)
    reason = _reason_to_decline(model, target, source, site)
    adapted = copy.deepcopy(model)
    if reason is None:
        reason = _adapt(adapted, known, source, site, trainer, init)
        adapted = copy.deepcopy(model) if reason else adapted
    discriminator = adapted.discriminator
    if discriminator and discriminator.source.count and target.head_count >= SMALLEST_GROUP:
        discriminator.fit(None, adapted.patches(target.chunks(adapted.device)))
        adapted.describe(map_domains=("the source", "this site"))
    adapted.describe(
        adaptation=Adaptation(
            dataset=dataset,
            people=target.head_count,
            with_source=source is not None,
            applied=reason is None,
            reason=reason,
            estimated_shares=tuple(round(share, 3) for share in site.shares.tolist())
            * (target.head_count >= SMALLEST_GROUP),
        )
    )
    return adapted


def likely_known(model: Model, target: Cohort) -> Cohort:
    """The scans to adapt on where some may be of an unseen class, which adapting would disguise."""
    least = max(FEWEST_PEOPLE, round(LEAST_KNOWN_SHARE * len(target)))
    if not model.description.settings.extras.align_site or target.head_count <= FEWEST_PEOPLE:
        return target
    trial, known = copy.deepcopy(model), target
    for last in (False, False, False, True):
        trial.alignment.fit_site(known, model.source_shares)
        found = trial.predict(target)
        count = max(least, int((~found.unknown).sum()) * last)
        known = target.subset(np.sort(np.argsort(found.novelty)[:count]))
    return known if known.head_count >= SMALLEST_GROUP else target


def _reason_to_decline(
    model: Model, target: Cohort, source: LabelledCohort | None, site: SiteEstimate
) -> str | None:
    description = model.description
    guarded = description.settings.extras.safeguards
    fewest = FEWEST_PEOPLE if guarded else 2
    if description.method == "source-only":
        return "This method is the baseline, and never adapts."
    if target.head_count < fewest:
        return f"The cohort has {target.head_count} people, and adapting needs {fewest} or more."
    if source is None and not model.held_out_leads.fitted:
        return (
            f"The model keeps no statistics of its source, which had a class of fewer than "
            f"{SMALLEST_GROUP} people. Adapting it needs --source-dir."
        )
    if guarded and site.risk > LARGEST_RISK:
        return (
            f"The cohort may be nearly all {description.classes[site.shares.argmax()]} (a "
            f"{site.risk:.0%} chance), so what its scans have in common may be that class and not "
            "the scanner."
        )
    return None


def _adapt(
    model: Model,
    target: Cohort,
    source: LabelledCohort | None,
    site: SiteEstimate,
    trainer: Trainer,
    init: Path | None,
) -> str | None:
    """Changes `model`. Returns the reason to discard the result, if there is one."""
    settings, shares = model.description.settings, site.shares
    if settings.extras.align_site and target.head_count >= SMALLEST_GROUP:
        model.alignment.fit_site(target, shares)
    aligned = target.through(model.alignment)
    before = model.method.collect(lambda x: model.members(x).logits, aligned)
    if settings.training.restart and source is not None:
        fresh = new_model(model.description, trainer, init).method.state_dict()
        parameters = {name: fresh[name] for name, _ in model.method.named_parameters()}
        model.method.load_state_dict(parameters, strict=False)
    advice = before[:, 1] * model.member_scales[1] if model.linear else None
    model.method.adapt(Domains(source, aligned, shares, advice), trainer)
    after = model.method.collect(lambda x: model.members(x).logits, aligned)
    if settings.extras.safeguards:
        was, now = (_predicted_shares(logits[:, 0]) for logits in (before, after))
        moved_away = (now - shares).abs().max() - (was - shares).abs().max()
        if moved_away > MOST_SHARE_CHANGE or (now.max() == 1 and was.max() < 1):
            return (
                f"Adaptation collapsed: it gave {now.max():.0%} of the scans to "
                f"{model.description.classes[now.argmax()]}."
            )
    if settings.extras.calibrate and isinstance(model.method, GradientMethod):
        # Training on its own guesses makes a network surer without making it more right.
        was, now = (leads(logits[:, 0]).std() for logits in (before, after))
        model.member_scales[0] *= (was / now).nan_to_num(1, 1).clamp(0.1, 10)
    if settings.extras.align_site and site.centre is not None:
        # Alignment aimed at the training scans' class means, which a model separates better than
        # it does new scans.
        model.offset[1:] += site.centre - leads(model.combine(after)).mean(dim=0)
    return None


def _predicted_shares(logits: Tensor) -> Tensor:
    return logits.argmax(dim=1).bincount(minlength=logits.shape[1]).cpu() / len(logits)
