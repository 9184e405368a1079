"""`--reports-only`: the pages again, from what OUT_DIR already holds."""

from __future__ import annotations

import logging

from ..api import Outcome
from ..errors import NothingMatchedError
from ..inputs.selection import Selection
from ..outputs.names import FolderFiles
from ..reports.evaluation import write_evaluation_page
from ..reports.group import write_group_page
from ..reports.subject import write_subject_pages
from ..session import Session

log = logging.getLogger(__name__)


def run(session: Session) -> Outcome:
    out = session.request.out
    files, asked = FolderFiles(out), Selection.of(session.request).participants
    subjects = sorted(path.name for path in out.glob("sub-*") if path.is_dir())
    pages = write_subject_pages(out, [name for name in subjects if not asked or name[4:] in asked])
    if not asked and files.log("group_results.json").exists():
        pages.append(write_group_page(out))
    if not asked and files.log("evaluation.json").exists():
        pages.append(write_evaluation_page(out))
    if not pages:
        raise NothingMatchedError(
            f"{out} has no results to report. Run without --reports-only first."
        )
    log.info("Wrote %d pages. Report: %s", len(pages), pages[-1])
    return Outcome(out, report=pages[-1])
