"""From preprocessed scans to a cohort of tensors, kept on disk and mapped into memory."""

from __future__ import annotations

import logging
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice

import numpy as np

from .cohort_choice import Source, model_kind
from .digests import fingerprint
from .errors import DataError
from .inputs.features import MOST_MISSING, measure_name
from .inputs.labels import people_per_class
from .inputs.tables import TableError
from .models.cohort import Cohort, LabelledCohort
from .models.description import InputSpec
from .models.grid import Array, volume_shape
from .models.normalisation import LANDMARK_SCANS, learn_landmarks, normalise
from .models.settings import GridSettings
from .outputs.files import replacing
from .preprocessing.schedule import Placed
from .progress import progress_bars
from .scan_values import matrix_of, read_values, read_volume
from .session import Session

log = logging.getLogger(__name__)
MATRICES_TO_COMPARE = 25


@dataclass(frozen=True)
class Loaded:
    """`kept` are the places of the scans in `cohort`; `refused` gives the others' causes."""

    cohort: Cohort
    kept: list[int]
    refused: dict[str, str]


def learn_spec(session: Session, placed: Sequence[Placed], grid: GridSettings) -> InputSpec:
    """What a model of this source will take, and the scale that it will expect."""
    usable = [each for each in placed if not each.problem]
    if not usable:
        raise DataError(f"No scan can be used. {placed[0].scan.name}: {placed[0].problem}.")
    kind = model_kind([usable[0].scan])
    if kind == "features":
        return _feature_spec(session, usable)
    if kind == "connectome":
        return _connectome_spec(usable)
    spread = usable[:: 1 + len(usable) // LANDMARK_SCANS]
    record = usable[0].record
    assert record is not None
    return InputSpec.model_validate(
        {
            "kind": "t1w",
            "shape": volume_shape(grid),
            "registration": record.settings["registration"],
            "landmarks": learn_landmarks(list(_volumes(session, spread, grid)), session.work),
        }
    )


def load_cohort(
    session: Session, placed: Sequence[Placed], spec: InputSpec, grid: GridSettings
) -> Loaded:
    """Scans that failed preprocessing, or do not fit `spec`, stay out."""
    usable = [index for index, each in enumerate(placed) if not each.problem]
    volumes = _volumes(session, [placed[i] for i in usable], grid) if spec.kind == "t1w" else None
    kept, refused = [], {}
    with tempfile.TemporaryFile(dir=session.work) as file, progress_bars() as report:
        for done, index in enumerate(usable, start=1):
            try:
                values = next(volumes) if volumes else read_values(placed[index], spec, grid)[0]
            except TableError as error:
                refused[placed[index].scan.title] = error.cause
            else:
                file.write(normalise(values, spec, grid).tobytes())
                kept.append(index)
            report(f"Reading {placed[0].scan.root.name}", done, len(usable))
        if not kept:
            name, cause = next(iter(refused.items()), (placed[0].scan.name, placed[0].problem))
            raise DataError(f"No scan of {placed[0].scan.root} can be used. {name}: {cause}.")
        file.flush()
        store = np.memmap(file, np.float32, "r", shape=(len(kept), *spec.shape))
    return Loaded(
        Cohort.of(store, [placed[index].scan.participant for index in kept]), kept, refused
    )


def with_labels(loaded: Loaded, source: Source) -> LabelledCohort:
    """Checks the classes again, since some scans may have failed."""
    numbers = [source.numbers[index] for index in loaded.kept]
    people_per_class(source.column, source.classes, [source.scans[i] for i in loaded.kept], numbers)
    return loaded.cohort.labelled(np.array(numbers), [source.sites[i] for i in loaded.kept])


def stripped_share(placed: Sequence[Placed]) -> float | None:
    """Of the usable T1w scans, those that came already skull-stripped."""
    records = [each.record for each in placed if each.scan.kind == "t1w" and not each.problem]
    stripped = ["own-mask" in record.steps for record in records if record]
    return round(float(np.mean(stripped)), 3) if stripped else None


def _volumes(session: Session, placed: Sequence[Placed], grid: GridSettings) -> Iterator[Array]:
    """Shrunk images, cached because unzipping the full ones takes longer than training's setup."""

    def cached(each: Placed) -> Array:
        key = fingerprint(each.record, grid)[:24]
        path = session.work / "cache" / "volumes" / f"{key}.npy"
        if not path.exists():
            with replacing(path) as partial:
                np.save(partial, read_volume(each.files, grid))
        return np.asarray(np.load(path))

    remaining = iter(placed)
    with ThreadPoolExecutor(session.resources.cores) as threads:
        while batch := list(islice(remaining, 8 * session.resources.cores)):
            yield from threads.map(cached, batch)


def _connectome_spec(placed: Sequence[Placed]) -> InputSpec:
    """The commonest kind of matrix, so that one odd file cannot set the standard."""
    kinds: Counter[InputSpec] = Counter()
    causes = []
    for each in placed[:: 1 + len(placed) // MATRICES_TO_COMPARE]:
        try:
            scan, connectome = matrix_of(each)
        except TableError as error:
            causes.append(str(error))
            continue
        kinds[
            InputSpec(
                kind="connectome",
                shape=connectome.matrix.shape,
                names=connectome.names,
                atlas=scan.atlas,
                measure=scan.measure,
                scale=connectome.scale,
            )
        ] += 1
    if not kinds:
        raise DataError(f"No connectome can be read. {causes[0]}")
    return kinds.most_common(1)[0][0]


def _feature_spec(session: Session, placed: Sequence[Placed]) -> InputSpec:
    """The columns that nearly everyone has. A label or a site in the table is not a measure."""
    request = session.request
    barred = {
        measure_name(name)
        for name in (request.label_column, request.target_label_column, request.site_column)
        if name
    }
    rows = [each.scan.values or {} for each in placed]
    names = sorted({name for row in rows for name in row} - barred)
    table = np.array([[row.get(name, np.nan) for name in names] for row in rows])
    common = np.isnan(table).mean(axis=0) <= MOST_MISSING
    if not common.any():
        raise DataError(f"{placed[0].scan.root} has no column of numbers that most people have.")
    if not common.all():
        log.info("%d columns have too many gaps, and are left out.", (~common).sum())
    return InputSpec(
        kind="features",
        shape=(int(common.sum()),),
        names=tuple(np.array(names)[common].tolist()),
        centre=tuple(np.nanmean(table[:, common], axis=0).tolist()),
    )
