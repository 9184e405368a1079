"""Preprocessing one scan, in a worker."""

from __future__ import annotations

import shutil
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from ..digests import fingerprint
from ..inputs.scan import Scan
from ..outputs.files import copy_file
from ..outputs.names import ScanFiles
from ..workflows.errors import ScanError
from .record import Recipe, Record
from .reuse import Borrowed

if TYPE_CHECKING:
    from ..workflows.engine import ScanGraph

MODEL_OUTPUTS = ("_desc-unadapted", "_desc-adapted")


@dataclass(frozen=True)
class Task:
    """`settings` is everything that decides the result, as its record keeps it."""

    scan: Scan
    files: ScanFiles
    recipe: Recipe
    settings: dict[str, str]
    work: Path
    atlas: Path | None = None
    earlier: ScanFiles | None = None
    borrowed: Borrowed = Borrowed()  # noqa: RUF009

    @property
    def folder(self) -> Path:
        """nipype's, kept until the scan is done so that a rerun skips finished steps."""
        name = fingerprint(self.scan.digest, self.files, self.settings, self.borrowed)[:16]
        return self.work / "scans" / f"scan_{name}"

    def graph(self) -> ScanGraph:
        if self.scan.kind == "dwi":
            from .diffusion import diffusion_graph

            return diffusion_graph(self)
        return self.anatomy_graph(self.borrowed.image or self.scan.path)

    def anatomy_graph(self, t1w: Path) -> ScanGraph:
        from ..workflows.t1w import t1w_graph

        route, stripping = self.recipe.registration, self.recipe.skull_strip
        return t1w_graph(t1w, self.folder, route, stripping, self.borrowed.mask)

    def failure(self, reason: str, final: bool) -> Record:
        """A failure that is not `final` is tried again by the next run."""
        return Record(self.scan.name, self.scan.digest * final, self.settings, reason)


def preprocess(task: Task) -> None:
    """Leaves the scan's products and, last, its record, which has the reason if it failed."""
    task.files.record.unlink(missing_ok=True)
    for stale in task.files.owned():
        stale.unlink(missing_ok=True)
    try:
        record = _copy_earlier(task, task.earlier) if task.earlier else _run(task)
    except ScanError as error:
        record = task.failure(str(error), final=task.borrowed == Borrowed())
    except (RuntimeError, ValueError, MemoryError) as error:
        cause = (str(error).strip() or type(error).__name__).splitlines()[-1].strip()
        task.failure(f"preprocessing stopped ({cause}); see {task.folder}", False).save(
            task.files.record
        )
        return
    record.save(task.files.record)
    shutil.rmtree(task.folder, ignore_errors=True)


def _run(task: Task) -> Record:
    from .anatomical import check_anatomy, publish_anatomy

    made = task.graph().finish()
    record = Record(task.scan.name, task.scan.digest, task.settings)
    if borrowed := task.borrowed.image:
        note = f"The corrected image and the mask are from {borrowed.name}."
        record = replace(record, steps=["reused-t1w"], notes=[note])
    record = check_anatomy(made, task.files, record)
    if record.reason:
        whose = "its T1w scan failed, because " * (task.scan.kind == "dwi")
        return replace(record, reason=whose + record.reason)
    if task.scan.kind == "dwi":
        from .diffusion import publish_connectome

        return publish_connectome(made, task, record)
    publish_anatomy(made, task.files)
    return record


def _copy_earlier(task: Task, earlier: ScanFiles) -> Record:
    record = Record.load(earlier.record)
    assert record is not None
    for path in earlier.owned():
        ending = path.name.removeprefix(earlier.stem)
        if path != earlier.record and not any(part in ending for part in MODEL_OUTPUTS):
            folder = task.files.figures if path.parent == earlier.figures else task.files.folder
            copy_file(path, folder / (task.files.stem + ending))
    return replace(record, scan=task.scan.name)
