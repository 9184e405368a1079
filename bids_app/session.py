"""What every level starts from: checked folders, resources, and a process that stays in them."""

from __future__ import annotations

import hashlib
import os
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from .config import Config, read_config
from .errors import CannotWriteError, DataError, MissingInputError, UsageError
from .progress import console_log
from .request import Request
from .resources import Resources


@dataclass(frozen=True)
class Session:
    request: Request
    config: Config
    resources: Resources
    work: Path

    @property
    def atlas(self) -> Path | None:
        return Path(self.request.atlas).resolve() if self.request.atlas else None


@contextmanager
def open_session(request: Request) -> Iterator[Session]:
    _check_places(request)
    config, resources = read_config(request.config), Resources.of(request)
    with ExitStack() as stack:
        stack.enter_context(console_log())
        if request.dry_run:
            work = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        else:
            work = _work_folder(request)
        stack.enter_context(_caches_in(work))
        session = Session(request, config, resources, work)
        if session.atlas:
            _check_atlas(session.atlas)
        yield session


def _check_atlas(path: Path) -> None:
    from .workflows.atlas import load_atlas
    from .workflows.errors import ScanError

    load_atlas.cache_clear()
    try:
        load_atlas(path)
    except ScanError as error:
        raise DataError(f"--atlas {path}: {error}.") from error


def _check_places(request: Request) -> None:
    folders = [request.bids_dir, request.source_dir, *request.derivatives]
    for folder in (Path(each).expanduser() for each in folders if each):
        if not folder.is_dir():
            raise MissingInputError(f"{folder} is not a folder. In a container, is it mounted?")
    for file in (
        request.config,
        request.bids_filter_file,
        request.atlas,
        request.use_plugin,
        request.slurm,
    ):
        if file and not Path(file).is_file():
            raise MissingInputError(f"There is no file {file}.")
    work = Path(request.work_dir).expanduser().resolve() if request.work_dir else None
    for dataset in (Path(each).expanduser().resolve() for each in folders[:2] if each):
        derived = request.out.parent.is_relative_to(dataset / "derivatives")
        if request.out.is_relative_to(dataset) and not derived:
            raise UsageError(
                f"OUT_DIR would write into the dataset {dataset}. Give another folder, such as "
                f"{dataset / 'derivatives' / 'crossdx'}."
            )
        if work and work.is_relative_to(dataset):
            raise UsageError(f"--work-dir is inside the dataset {dataset}. Give one outside it.")
    if work == request.out:
        raise UsageError("--work-dir is OUT_DIR. Give it a folder of its own.")
    for folder in filter(None, (request.out, work)):
        existing = next(each for each in (folder, *folder.parents) if each.exists())
        if not existing.is_dir() or not os.access(existing, os.W_OK):
            raise CannotWriteError(f"{existing} is not a folder that this user can write to.")


def _work_folder(request: Request) -> Path:
    """By default one for each user and output folder, so that the same command resumes.

    It is not inside OUT_DIR, which people share: it holds source scans.
    """
    if request.work_dir:
        work = Path(request.work_dir).expanduser().resolve()
        work.mkdir(parents=True, exist_ok=True)
        return work
    name = hashlib.sha256(os.fsencode(request.out)).hexdigest()[:12]
    work = Path(tempfile.gettempdir(), f"crossdx-{os.getuid()}-{name}")
    work.mkdir(mode=0o700, exist_ok=True)
    if work.lstat().st_uid != os.getuid():
        raise CannotWriteError(f"{work} belongs to another user. Give a --work-dir.")
    return work


@contextmanager
def _caches_in(work: Path) -> Iterator[None]:
    """Libraries keep their caches under HOME, which a cluster job may not have."""
    wanted = {
        "MPLCONFIGDIR": str(work / "cache" / "matplotlib"),
        "TORCHINDUCTOR_CACHE_DIR": str(work / "cache" / "torch"),
    }
    added = {name: value for name, value in wanted.items() if name not in os.environ}
    os.environ.update(added)
    try:
        yield
    finally:
        for name in added:
            os.environ.pop(name, None)
