"""Loading both cohorts once for each way of seeing them that the entries need."""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path

from ..cohort_choice import Source
from ..cohorts import Loaded, load_cohort
from ..digests import file_digest, fingerprint
from ..models.cohort import LabelledCohort
from ..models.methods.registry import METHODS
from ..models.settings import GridSettings
from ..preprocessing.schedule import Placed
from ..session import Session
from ..source_model import LoadedSource, describe_model, load_source
from .entries import Entry
from .protocol import Data
from .runs import shareable


def cohorts_folder(session: Session) -> Path:
    """Each output folder has its own, since evaluations may share a work folder."""
    return session.work / "evaluation" / "cohorts" / fingerprint(str(session.request.out))[:16]


@dataclass
class Cohorts:
    """With no `targets`, the source is its own target, for cross-validation."""

    session: Session
    source: Source
    sources: Sequence[Placed]
    targets: Sequence[Placed] | None
    _loaded: dict[tuple[GridSettings, bool], tuple[Data, LoadedSource, Loaded]] = field(
        default_factory=dict
    )

    def data(self, entry: Entry) -> Data:
        return self.load(entry)[0]

    def load(self, entry: Entry) -> tuple[Data, LoadedSource, Loaded]:
        regional = METHODS[entry.method].keeps_rows and self.sources[0].scan.kind == "t1w"
        view = (entry.settings.grid, regional)
        if view not in self._loaded:
            self._loaded[view] = self._read(entry, regional)
        return self._loaded[view]

    def _read(self, entry: Entry, regional: bool) -> tuple[Data, LoadedSource, Loaded]:
        session, settings = self.session, entry.settings
        sources, targets = self.sources, self.targets
        if regional:
            sources, targets = self._as_rows(sources), targets and self._as_rows(targets)
        source = load_source(session, self.source, sources, settings)
        target = Loaded(source.cohort.unlabelled(), source.kept, {})
        if targets:
            target = load_cohort(session, targets, source.spec, settings.grid)
        key = fingerprint(
            self.source.digest,
            source.kept,
            self.sources[0].settings,
            settings.grid,
            source.spec,
            [(each.scan.participant, each.scan.digest) for each in self.targets or ()],
            target.kept,
            regional and session.atlas and file_digest(session.atlas),
        )
        folder = cohorts_folder(session) / key[:16]
        shared = shareable(source.cohort, folder / "source.npy")
        assert isinstance(shared, LabelledCohort)
        description = describe_model(
            session, entry.method, settings, source.spec, self.sources, self.source
        )
        return (
            Data(description, shared, shareable(target.cohort, folder / "target.npy"), key),
            source,
            target,
        )

    def _as_rows(self, placed: Sequence[Placed]) -> list[Placed]:
        """Each T1w scan as a row of a table of regional measures."""
        from ..workflows.atlas import load_atlas
        from ..workflows.regional import regional_measures
        from ..workflows.transform import Transform
        from ..workflows.volume import Volume

        def row(each: Placed) -> Placed:
            if each.problem:
                return each
            image, transform = Volume.load(each.files.image), Transform.load(each.files.transform)
            values = regional_measures(image, transform, load_atlas(self.session.atlas))
            return replace(each, scan=replace(each.scan, kind="features", values=values))

        with ThreadPoolExecutor(self.session.resources.cores) as threads:
            return list(threads.map(row, placed))
