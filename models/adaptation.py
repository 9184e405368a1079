"""Adapting a trained model to a site, and declining to where that could do harm."""

from __future__ import annotations

import copy
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from .batch import Domains
from .cohort import SMALLEST_GROUP, Cohort, LabelledCohort
from .description import Adaptation
from .fitting import new_model
from .methods.base import GradientMethod
from .model import Model
from .shares import leads, share_posterior
from .training import Trainer

FEWEST_PEOPLE = 20
# Past this share for one class, what a site has in common may well be the disease.
LARGEST_SHARE = 0.85
LARGEST_RISK = 0.2
# How far a scanner moves the decision, in within-class SDs, for each SD that it moves an input.
DRIFT_PER_SHIFT = 1.0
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
    shares, risk = estimate_shares(model, known)
    reason = _reason_to_decline(model, target, source, shares, risk)
    adapted = copy.deepcopy(model)
    if reason is None:
        reason = _adapt(adapted, known, source, shares, trainer, init)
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
            estimated_shares=tuple(round(share, 3) for share in shares.tolist())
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
    people = torch.tensor(model.description.training.class_people).float()
    for last in (False, False, False, True):
        trial.alignment.fit_site(known, people / people.sum())
        found = trial.predict(target)
        count = max(least, int((~found.unknown).sum()) * last)
        known = target.subset(np.sort(np.argsort(found.novelty)[:count]))
    return known if known.head_count >= SMALLEST_GROUP else target


def estimate_shares(model: Model, target: Cohort) -> tuple[Tensor, float]:
    """The classes' shares at the site, and the probability that one class dominates it.

    Where there is nothing to go on, they are the source's shares.
    """
    people = torch.tensor(model.description.training.class_people).float()
    source_shares = people / people.sum()
    if not model.held_out_leads.fitted or target.head_count < SMALLEST_GROUP:
        return source_shares, 0.0
    centring = copy.deepcopy(model.alignment)
    centring.fit_site(target, source_shares)
    unadapted, centred = (
        leads(model.method.collect(lambda x, move=move: model.logits(move(x)), target))  # type: ignore[misc]
        for move in (model.alignment, centring)
    )
    drift = DRIFT_PER_SHIFT * model.alignment.distance(target)
    candidates, probabilities = share_posterior(unadapted, centred, model.held_out_leads, drift)
    dominated = (candidates > (source_shares + 0.05).clamp(min=LARGEST_SHARE)).any(dim=1)
    return probabilities @ candidates, float(probabilities[dominated].sum())


def _reason_to_decline(
    model: Model, target: Cohort, source: LabelledCohort | None, shares: Tensor, risk: float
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
    if guarded and risk > LARGEST_RISK:
        return (
            f"The cohort may be nearly all {description.classes[shares.argmax()]} (a {risk:.0%} "
            "chance), so what its scans have in common may be that class and not the scanner."
        )
    return None


def _adapt(
    model: Model,
    target: Cohort,
    source: LabelledCohort | None,
    shares: Tensor,
    trainer: Trainer,
    init: Path | None,
) -> str | None:
    """Changes `model`. Returns the reason to discard the result, if there is one."""
    settings = model.description.settings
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
    if settings.extras.align_site and model.held_out_leads.fitted:
        # Alignment aimed at the training scans' class means, which a model separates better than
        # it does new scans. The held-out scans say where a cohort with these shares should lie.
        means = model.held_out_leads.means
        expected = shares.to(means) @ (means - means.mean(dim=0))
        model.offset[1:] += expected - leads(model.combine(after)).mean(dim=0)
    return None


def _predicted_shares(logits: Tensor) -> Tensor:
    return logits.argmax(dim=1).bincount(minlength=logits.shape[1]).cpu() / len(logits)
