"""ComBat (Johnson et al. 2007) with the source as the reference site, before `linear`."""

from __future__ import annotations

from torch import Tensor

from ..batch import Domains
from ..moments import Moments
from ..training import Trainer
from .linear import Linear

ITERATIONS = 50


def site_effects(mean: Tensor, variance: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """A site's shift and variance for each value, shrunk towards those of the other values.

    The arguments are the site's moments in units of the reference, with `variance` over n - 1.
    """
    centre, spread = mean.mean(), mean.var()
    level, scatter = variance.mean(), variance.var().clamp(min=1e-12)
    shape, scale = 2 + level**2 / scatter, level + level**3 / scatter
    shrunk = variance
    for _ in range(ITERATIONS):
        shift = (count * spread * mean + shrunk * centre) / (count * spread + shrunk)
        squares = (count - 1) * variance + count * (mean - shift) ** 2
        shrunk = (scale + squares / 2) / (count / 2 + shape - 1)
    return shift, shrunk


class ComBat(Linear):
    def adapt(self, domains: Domains, trainer: Trainer) -> None:
        assert domains.target is not None
        reference, count = self.standardiser, len(domains.target)
        site = Moments(*self.shape).fit(domains.target.chunks()).to(reference.sd.device)
        varies = (reference.sd > 0) & (site.sd > 0)
        sd = reference.sd[varies]
        mean = (site.mean - reference.mean)[varies] / sd
        shift, variance = site_effects(
            mean, (site.sd[varies] / sd) ** 2 * count / (count - 1), count
        )
        reference.mean[varies] += shift * sd
        reference.sd[varies] *= variance.sqrt()
