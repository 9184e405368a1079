"""What a model's own answers say of a site's classes."""

from __future__ import annotations

import copy
from dataclasses import dataclass

from torch import Tensor

from .cohort import SMALLEST_GROUP, Cohort
from .model import Model
from .shares import cautious_centre, leads, nearest_possible_centre, share_posterior

# Past this share for one class, what a site has in common may well be the disease.
LARGEST_SHARE = 0.85
NEGLIGIBLE_RISK = 0.15
# How far a scanner moves the decision, in within-class SDs, for each SD that it moves an input.
DRIFT_PER_SHIFT = 1.0


@dataclass(frozen=True)
class SiteEstimate:
    """The classes' `shares`, the `risk` that one dominates, and where the mean leads belong."""

    shares: Tensor
    risk: float = 0.0
    centre: Tensor | None = None


def estimate_site(model: Model, target: Cohort) -> SiteEstimate:
    """Where there is nothing to go on, the shares are the source's."""
    source_shares, held_out = model.source_shares, model.held_out_leads
    if not held_out.fitted or target.head_count < SMALLEST_GROUP:
        return SiteEstimate(source_shares)
    centring = copy.deepcopy(model.alignment)
    centring.fit_site(target, source_shares)
    unadapted, centred = (
        leads(model.method.collect(lambda x, move=move: model.logits(move(x)), target))  # type: ignore[misc]
        for move in (model.alignment, centring)
    )
    drift = DRIFT_PER_SHIFT * model.alignment.distance(target)
    training = model.description.training
    # The standard error of a class's mean, in within-class SDs.
    doubt = (len(source_shares) / (training.held_out_people or training.people)) ** 0.5
    candidates, probabilities = share_posterior(unadapted, centred, held_out, drift, doubt)
    dominated = (candidates > (source_shares + 0.05).clamp(min=LARGEST_SHARE)).any(dim=1)
    risk = float(probabilities[dominated].sum())
    if risk > NEGLIGIBLE_RISK:
        centre = nearest_possible_centre(unadapted, held_out, doubt)
    else:
        centre = cautious_centre(unadapted, candidates, probabilities, held_out, doubt)
    return SiteEstimate(probabilities @ candidates, risk, centre)
