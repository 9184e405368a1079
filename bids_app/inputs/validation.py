"""The official BIDS validator, shown only the files that this run uses."""

from __future__ import annotations

import json
import logging
import os
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..errors import InvalidDatasetError, listing
from ..outputs.files import read_json
from ..outputs.names import sidecar
from .scan import Scan

log = logging.getLogger(__name__)
DESCRIPTION = "dataset_description.json"


def validate(scans: Sequence[Scan], work: Path) -> None:
    """Refuse a raw dataset whose description is invalid. Other errors are warnings.

    An error in one scan's file must not stop the rest, and our reader decides on that scan.
    """
    root = scans[0].root
    description = read_json(root / DESCRIPTION)
    derived = isinstance(description, dict) and description.get("DatasetType") == "derivative"
    if derived or scans[0].kind not in ("t1w", "dwi"):
        return
    errors = defaultdict(list)
    for issue in _issues(root, scans, work):
        if issue["severity"] != "error":
            continue
        code, place = (
            " ".join(filter(None, (issue["code"], issue.get("subCode")))),
            issue.get("location"),
        )
        if place == f"/{DESCRIPTION}" or "DATASET_DESCRIPTION" in code:
            raise InvalidDatasetError(
                f"{root} is not valid BIDS: {DESCRIPTION} gives {code}. It must be JSON with a "
                "Name and a BIDSVersion. Fix it, or give --skip-bids-validation."
            )
        errors[code].append(str(place).lstrip("/"))
    for code, places in errors.items():
        log.warning("The BIDS validator reports %s for %s.", code, listing(sorted(set(places)), 3))


def run_validator(dataset: Path, cache: Path, *options: str) -> list[dict[str, Any]]:
    """The validator's issues. It keeps a cache, and would ask the network for updates."""
    environment = os.environ | {
        "DENO_DIR": str(cache),
        "DENO_NO_UPDATE_CHECK": "1",
        "NO_COLOR": "1",
    }
    launch = "import bids_validator_deno; bids_validator_deno.cli()"
    command = [sys.executable, "-c", launch, str(dataset), "--format", "json", *options]
    done = subprocess.run(command, env=environment, capture_output=True, check=False)
    try:
        issues: list[dict[str, Any]] = json.loads(done.stdout)["issues"]["issues"]
    except (ValueError, KeyError) as error:
        cause = done.stderr.decode(errors="replace").strip()[-300:]
        raise InvalidDatasetError(
            f"The BIDS validator could not run ({cause}). Give --skip-bids-validation."
        ) from error
    return issues


def _issues(root: Path, scans: Sequence[Scan], work: Path) -> list[dict[str, Any]]:
    used = {root / DESCRIPTION}
    for scan in scans:
        for path in (scan.path, *scan.companions):
            used |= {path, sidecar(path), root / sidecar(path).name.rpartition("_")[2]}
    with tempfile.TemporaryDirectory(dir=work) as view:
        for path in filter(Path.exists, used):
            link = Path(view, path.relative_to(root))
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(path)
        options = ("--ignoreNiftiHeaders", "--ignoreWarnings")
        return run_validator(Path(view), work / "cache" / "deno", *options)
