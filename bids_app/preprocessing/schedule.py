"""Deciding, without reading an image, what each scan still needs."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from ..digests import file_digest, fingerprint
from ..errors import UsageError
from ..inputs.scan import Scan
from ..inputs.validation import validate
from ..outputs.names import ScanFiles
from ..session import Session
from ..workflows.errors import ScanError
from .record import Recipe, Record
from .reuse import Derivatives, is_preprocessed
from .task import Task

log = logging.getLogger(__name__)
IMAGES = ("t1w", "dwi")


@dataclass(frozen=True)
class Placed:
    """A scan, where its outputs go, and the preprocessing that it has yet to have."""

    scan: Scan
    files: ScanFiles
    settings: dict[str, str]
    task: Task | None = None

    @property
    def record(self) -> Record | None:
        is_image = self.scan.kind in IMAGES and not self.scan.skipped
        return Record.load(self.files.record) if is_image else None

    @property
    def problem(self) -> str | None:
        """Why the scan cannot be used, as far as preprocessing knows."""
        record = self.record
        return self.scan.skipped or (record.reason if record else None)


def place(
    session: Session, scans: Sequence[Scan], recipe: Recipe, source: bool = False
) -> list[Placed]:
    """`source` scans stay where they are found, or go in the work folder, never in OUT_DIR."""
    request = session.request
    derivatives = Derivatives([Path(each).expanduser().resolve() for each in request.derivatives])
    atlas = session.atlas
    shared = asdict(recipe)
    if scans and scans[0].kind == "dwi":
        shared |= {
            "streamlines": str(session.config.sections.dwi.streamlines),
            "seed": str(request.random_seed),
            "atlas": file_digest(atlas) if atlas else "AAL3",
        }
    placed = []
    for scan in scans:
        home = (
            session.work / "source" / fingerprint(scan.digest, shared)[:16]
            if source
            else request.out
        )
        files, settings, task = ScanFiles.of(home, scan), shared, None
        if scan.kind in IMAGES and not scan.skipped:
            if scan.kind == "dwi":
                # FreeSurfer's parcellation, or QSIPrep's corrections, give another matrix.
                borrowed = derivatives.borrowed(scan)
                taken = {name: file_digest(path) for name, path in asdict(borrowed).items() if path}
                settings = shared | taken
            task = Task(scan, files, recipe, settings, session.work, atlas)
            if is_preprocessed(files, scan, settings):
                task = None
            elif earlier := derivatives.earlier_output(scan, settings):
                files, task = (earlier, None) if source else (files, replace(task, earlier=earlier))
            elif derivatives.folders:
                task = replace(task, borrowed=derivatives.borrowed(scan))
        placed.append(Placed(scan, files, settings, task))
    return placed


def check_validity(session: Session, placed: Sequence[Placed]) -> None:
    """Only of scans with work to do: the rest were validated when theirs was done."""
    pending = [each.scan for each in placed if each.task]
    if pending and not session.request.skip_bids_validation:
        validate(pending, session.work)


def send_to_cluster(session: Session, tasks: Sequence[Task]) -> None:
    """With `--use-plugin`, nipype runs the steps, and our workers only collect them."""
    path = session.request.use_plugin
    tasks = [task for task in tasks if not task.earlier]
    if not path or not tasks:
        return
    import yaml

    from ..workflows.engine import PLUGINS, run_on_cluster

    try:
        content = yaml.safe_load(Path(path).read_bytes())
        plugin, arguments = content["plugin"], dict(content.get("plugin_args") or {})
    except (yaml.YAMLError, KeyError, TypeError, ValueError) as error:
        raise UsageError(f"{path} must be YAML with a plugin and its plugin_args.") from error
    if plugin not in PLUGINS:
        raise UsageError(f"{path} names the plugin {plugin}. Use one of {', '.join(PLUGINS)}.")
    log.info("Sending %d scans to nipype's %s plugin.", len(tasks), plugin)
    graphs = []
    for task in tasks:
        with suppress(ScanError):  # Its worker meets the same error, and records it.
            graphs.append(task.graph())
    if graphs:
        run_on_cluster(graphs, plugin, arguments)
