"""Training a model on a chosen source, as `train`, `group` and `evaluate` all do."""

from __future__ import annotations

import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from torch import nn

from .cohort_choice import Source, dataset_name
from .cohorts import learn_spec, load_cohort, stripped_share, with_labels
from .jobs import failures
from .models.card import model_card
from .models.cohort import LabelledCohort
from .models.description import Description, InputSpec, Training
from .models.settings import Settings
from .models.storage import CARD, DESCRIPTION, WEIGHTS, ModelFolder, open_model
from .models.weights import save_model
from .outputs.files import replacing_folder
from .preprocessing.schedule import Placed
from .session import Session
from .version import software


@dataclass(frozen=True)
class LoadedSource:
    """`kept` are the places, among the chosen scans, of those in `cohort`."""

    cohort: LabelledCohort
    kept: list[int]
    spec: InputSpec
    failures: dict[str, str]


def load_source(
    session: Session,
    source: Source,
    placed: Sequence[Placed],
    settings: Settings,
    spec: InputSpec | None = None,
) -> LoadedSource:
    spec = spec or learn_spec(session, placed, settings.grid)
    loaded = load_cohort(session, placed, spec, settings.grid)
    failed = failures(placed) | loaded.refused
    return LoadedSource(with_labels(loaded, source), loaded.kept, spec, failed)


def describe_model(
    session: Session,
    method: str,
    settings: Settings,
    spec: InputSpec,
    placed: Sequence[Placed],
    source: Source | None,
) -> Description:
    return Description(
        software=software(),
        method=method,
        label=source.column if source else "",
        classes=source.classes.names if source else (),
        input=spec,
        settings=settings,
        training=Training(
            dataset=dataset_name(placed[0].scan.root), stripped_share=stripped_share(placed)
        ),
        card=session.config.sections.card,
    )


def install_model(network: nn.Module, description: Description, path: Path) -> ModelFolder:
    with replacing_folder(path) as partial:
        save_model(network, description, partial)
    return open_model(path)


def copy_model(folder: ModelFolder, path: Path) -> None:
    """Byte for byte, so that results from the original stay valid. The card is written anew."""
    with replacing_folder(path) as partial:
        for name in (DESCRIPTION, WEIGHTS):
            shutil.copyfile(folder.path / name, partial / name)
        (partial / CARD).write_text(model_card(folder.description), encoding="utf-8")
