"""How every level begins, once it knows its scans."""

from __future__ import annotations

from collections.abc import Sequence

from ..api import Outcome
from ..models.settings import Settings
from ..outputs.folder import describe_folder
from ..preprocessing.record import Recipe
from ..preprocessing.schedule import Placed, check_validity
from ..session import Session
from .dry_run import dry_run


def start(
    session: Session,
    recipe: Recipe,
    placed: Sequence[Placed],
    sources: Sequence[Placed] = (),
    training: Settings | None = None,
    runs: int = 1,
) -> Outcome | None:
    """Validate the scans and open the output folder. A dry run ends here, with its outcome."""
    for cohort in (placed, sources):
        check_validity(session, cohort)
    if session.request.dry_run:
        return dry_run(session, placed, sources, training, runs)
    describe_folder(session.request.out, recipe)
    return None
