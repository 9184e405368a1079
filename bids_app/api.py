"""The five levels as Python functions. Each takes the fields of `Request`."""

from __future__ import annotations

import errno
import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import Any, ParamSpec

from .errors import CannotWriteError, DataError, MissingInputError
from .request import LEVELS, Request

P = ParamSpec("P")
FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@dataclass(frozen=True)
class Outcome:
    """What a level did. `predictions` has the rows of its tables; `failures` maps scan to cause."""

    out_dir: Path
    predictions: list[dict[str, Any]] = field(default_factory=list)
    failures: dict[str, str] = field(default_factory=dict)
    model: Path | None = None
    report: Path | None = None

    @property
    def exit_code(self) -> int:
        return 1 if self.failures else 0


def _level(name: str, request: Callable[P, Request]) -> Callable[P, Outcome]:
    def run(*args: P.args, **kwargs: P.kwargs) -> Outcome:
        from .session import open_session

        with _as_refusals(), open_session(request(*args, **kwargs)) as session:
            module = "reports_only" if session.request.reports_only else name
            outcome: Outcome = import_module(f".levels.{module}", __package__).run(session)
            return outcome

    run.__name__ = run.__qualname__ = name
    run.__doc__ = (
        f"{LEVELS[name][0].upper()}{LEVELS[name][1:]}.\n\n"
        "Keywords are the command's flags. Raises CrossDxError where the command refuses."
    )
    run.__signature__ = inspect.signature(request).replace(return_annotation=Outcome)  # type: ignore[attr-defined]
    return run


@contextmanager
def _as_refusals() -> Iterator[None]:
    """Turn the expected errors of the other packages, and of the disk, into ours."""
    from .models.errors import ModelError, ModelNotFoundError

    try:
        yield
    except ModelNotFoundError as error:
        raise MissingInputError(str(error)) from error
    except ModelError as error:
        raise DataError(str(error)) from error
    except OSError as error:
        place = error.filename or "the output or work folder"
        if error.errno in FULL:
            raise CannotWriteError(
                f"There is no space left to write {place}. Free some, or give --work-dir another "
                "disk; the same command resumes."
            ) from error
        if error.errno in (errno.EACCES, errno.EPERM, errno.EROFS):
            raise CannotWriteError(f"{place}: {error.strerror}. Check its permissions.") from error
        raise


participant = _level("participant", Request)
group = _level("group", Request)
train = _level("train", Request)
pretrain = _level("pretrain", Request)
evaluate = _level("evaluate", Request)
