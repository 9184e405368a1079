"""Everything a user can ask for. The command's flags and the functions' keywords are these."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field, fields
from pathlib import Path
from typing import Any, Literal, TypeVar

from .errors import UsageError
from .inputs.scan import Kind

T = TypeVar("T")
Location = Path | str
LEVELS = {
    "participant": "preprocess each scan, check it, and predict with a model",
    "group": "adapt a model to the whole unlabelled cohort",
    "train": "train a source model on labelled scans",
    "pretrain": "train encoders on unlabelled scans, for --init",
    "evaluate": "compare methods on labelled cohorts",
}
SELECT, COHORTS, LABELS, MODEL = "Selection", "Cohorts", "Labels", "Model"
EVALUATE, PREPROCESS, RESOURCES, OTHER = "Evaluation", "Preprocessing", "Resources", "Other"


def option(default: T, group: str, text: str, *aliases: str, **flag: Any) -> T:
    """A field with its help. `flag` goes to argparse, but for `least`, the smallest value."""
    least = flag.pop("least", None)
    if default == ():
        flag |= {"nargs": "+", "action": "extend"}
    elif default is False:
        flag["action"] = "store_true"
    elif least is not None:
        flag |= {"type": int, "metavar": "N"}
    metadata = {"group": group, "aliases": aliases, "least": least, "flag": {"help": text, **flag}}
    return field(default=default, metadata=metadata)


@dataclass(frozen=True)
class Request:
    """A dataset, a folder for its derivatives, and the options of `docs/flags.md`."""

    bids_dir: Location
    out_dir: Location
    _: KW_ONLY
    participant_label: Sequence[str] = option(
        (), SELECT, "only these participants, with or without sub-", "--participant_label",
        metavar="LABEL",
    )  # fmt: skip
    session_label: Sequence[str] = option((), SELECT, "only these sessions", metavar="LABEL")
    bids_filter_file: Location | None = option(
        None, SELECT, "JSON of entities that scans must have, as for fMRIPrep", metavar="FILE"
    )
    input: Kind | None = option(
        None, SELECT, "the kind of input (default: the model's, or the only kind present)",
        choices=("t1w", "connectome", "features", "dwi"),
    )  # fmt: skip
    connectome_atlas: str | None = option(
        None, SELECT, "the atlas to use where a scan has several", metavar="NAME"
    )
    connectome_measure: str | None = option(
        None, SELECT, "the measure to use where a scan has several", metavar="NAME"
    )
    source_dir: Location | None = option(
        None, COHORTS, "the labelled source dataset", metavar="DIR"
    )
    site_column: str = option(
        "site", COHORTS, "the column that names each site (default: site)", metavar="NAME"
    )
    target_sites: Sequence[str] = option(
        (), COHORTS, "the sites of BIDS_DIR to adapt to or predict for", metavar="SITE"
    )
    source_sites: Sequence[str] = option(
        (), COHORTS, "the sites to train on (default: all but the target's)", metavar="SITE"
    )
    label_column: str | None = option(
        None, LABELS, "the column of participants.tsv or sessions.tsv to predict", metavar="NAME"
    )
    classes: Sequence[str] = option(
        (), LABELS, "select, merge and order the source's classes, as in CN CI=CIND,AD; "
        "of two, the last is the positive one", metavar="CLASS",
    )  # fmt: skip
    target_label_column: str | None = option(
        None, LABELS, "evaluate: the target's column (default: --label-column)", metavar="NAME"
    )
    target_classes: Sequence[str] = option(
        (), LABELS, "evaluate: map the target's labels onto the source's classes, as in "
        "CN MCI unknown=LBD", metavar="CLASS",
    )  # fmt: skip
    model: Location | None = option(
        None, MODEL, "a bundled name, a folder, or hf:owner/name (default: cda-age)"
    )
    method: str | None = option(
        None, MODEL, "default: cda for volumes, tat for connectomes, linear for features",
        metavar="NAME",
    )  # fmt: skip
    preset: Literal["compact", "paper"] | None = option(
        None, MODEL, "compact (default) is sized for a CPU; paper is as published, for a GPU",
        choices=("compact", "paper"),
    )  # fmt: skip
    steps: int | None = option(None, MODEL, "total training steps; stages scale with it", least=1)
    open_set: bool = option(False, MODEL, "call a scan unlike every source class unknown")
    init: Location | None = option(None, MODEL, "start from pretrain's encoders", metavar="DIR")
    config: Location | None = option(None, MODEL, "TOML of any other setting", metavar="FILE")
    methods: Sequence[str] = option(
        (), EVALUATE, "the methods to compare, each NAME or NAME:VARIANT; all and NAME:all are "
        "every one that suits the input", metavar="NAME",
    )  # fmt: skip
    folds: int = option(
        5, EVALUATE, "folds of the target; 1 adapts on and scores all of it (default: 5)", least=1
    )
    repeats: int | None = option(
        None, EVALUATE, "repeats with other seeds (default: 5, or 1 with --folds 1)", least=1
    )
    slurm: Location | None = option(
        None, EVALUATE, "TOML of submitit parameters; runs become SLURM jobs", metavar="FILE"
    )
    registration: Literal["greedy", "syn", "affine"] | None = option(
        None, PREPROCESS, "default: the output folder's, else the model's, else greedy",
        choices=("greedy", "syn", "affine"),
    )  # fmt: skip
    skull_strip_t1w: Literal["auto", "skip", "force"] | None = option(
        None, PREPROCESS, "auto (default) leaves scans that are already stripped alone",
        choices=("auto", "skip", "force"),
    )  # fmt: skip
    atlas: Location | None = option(
        None, PREPROCESS, "a label image in template space, for region tables and tractography "
        "(default: AAL3)", metavar="FILE",
    )  # fmt: skip
    derivatives: Sequence[Location] = option(
        (), PREPROCESS, "reuse the outputs of CrossDx, fMRIPrep, sMRIPrep, QSIPrep or FreeSurfer",
        "-d", metavar="DIR",
    )  # fmt: skip
    preprocess_only: bool = option(False, PREPROCESS, "participant: stop before the model")
    nprocs: int | None = option(
        None, RESOURCES, "cores to use (default: all that this job may)", "--n_cpus", least=1
    )
    omp_nthreads: int | None = option(None, RESOURCES, "threads per scan (default: 1)", least=1)
    mem_mb: int | None = option(None, RESOURCES, "memory to stay within", least=1)
    device: str = option("cpu", RESOURCES, "cpu (default), cuda or cuda:N")
    work_dir: Location | None = option(
        None, RESOURCES, "for checkpoints and preprocessed source scans (default: a private "
        "folder in the system's temporary one)", "-w", metavar="DIR",
    )  # fmt: skip
    use_plugin: Location | None = option(
        None, RESOURCES, "YAML naming a nipype plugin and its plugin_args", metavar="FILE"
    )
    random_seed: int = option(0, RESOURCES, "default: 0", least=0)
    dry_run: bool = option(False, OTHER, "say what would be done, and write nothing")
    skip_bids_validation: bool = option(
        False, OTHER, "do not run the BIDS validator", "--skip_bids_validator"
    )
    reports_only: bool = option(False, OTHER, "rebuild the pages from existing results")
    overwrite: bool = option(False, OTHER, "replace a different model in OUT_DIR")

    def __post_init__(self) -> None:
        """Give Python callers the checks that argparse gives the command."""
        for each in fields(self)[2:]:
            value, flag = getattr(self, each.name), f"--{each.name.replace('_', '-')}"
            if each.default == ():
                values = [value] if isinstance(value, str | os.PathLike) else value or ()
                object.__setattr__(self, each.name, tuple(map(str, values)))
            elif value is None:
                continue
            elif value not in (choices := each.metadata["flag"].get("choices", (value,))):
                raise UsageError(f"{flag} must be one of {', '.join(choices)}, not {value!r}.")
            elif (least := each.metadata["least"]) is not None and (
                not isinstance(value, int) or value < least
            ):
                raise UsageError(f"{flag} must be a whole number from {least}, not {value!r}.")

    @property
    def root(self) -> Path:
        return Path(self.bids_dir).expanduser().resolve()

    @property
    def out(self) -> Path:
        return Path(self.out_dir).expanduser().resolve()
