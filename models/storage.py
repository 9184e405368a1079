"""Finding model folders and reading their descriptions. They may come from anyone."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import ValidationError

from .description import FORMAT, Description
from .errors import ModelError, ModelNotFoundError
from .settings import explain

DESCRIPTION, WEIGHTS, CARD = "model.json", "model.safetensors", "README.md"
BUNDLED = Path(__file__).parent / "bundled"
MAX_BYTES = {DESCRIPTION: 8 * 2**20, WEIGHTS: 2 * 2**30}


@dataclass(frozen=True)
class ModelFolder:
    """`digest` identifies the model by content."""

    path: Path
    digest: str
    description: Description = field(compare=False)


def bundled_names() -> list[str]:
    return sorted(path.parent.name for path in BUNDLED.glob(f"*/{DESCRIPTION}"))


def open_model(reference: str | Path) -> ModelFolder:
    """A bundled name, `hf:owner/name`, a model folder, or an output folder that holds one."""
    name = str(reference)
    if name in bundled_names():
        return _checked(BUNDLED / name, BUNDLED)
    if name.startswith("hf:"):
        snapshot = download(name.removeprefix("hf:"), [DESCRIPTION, WEIGHTS])
        # The hub's cache links each file to a blob elsewhere in it.
        return _checked(snapshot, snapshot.parents[2])
    for folder in (Path(name), Path(name, "model")):
        if (folder / DESCRIPTION).is_symlink() or (folder / DESCRIPTION).exists():
            return _checked(folder.absolute(), folder)
    raise ModelNotFoundError(
        f"There is no model at {name}. Give a folder with a {DESCRIPTION}, hf:owner/name, or one "
        f"of {', '.join(bundled_names())}."
    )


def download(repository: str, files: Sequence[str]) -> Path:
    """The folder of Hugging Face's cache that holds these files, and nothing else is fetched."""
    import huggingface_hub

    try:
        paths = [huggingface_hub.hf_hub_download(repository, file) for file in files]
    except Exception as error:  # The hub's errors share no narrower base.
        raise ModelNotFoundError(
            f"{repository} could not be fetched from Hugging Face ({type(error).__name__}). Check "
            "the name, or download it on a machine with a network and give its folder."
        ) from error
    return Path(paths[0]).parent


def _checked(folder: Path, boundary: Path) -> ModelFolder:
    for name, limit in MAX_BYTES.items():
        path = folder / name
        if not path.resolve().is_relative_to(boundary.resolve()):
            raise ModelError(f"{path} links outside its folder. Copy the file itself there.")
        if not path.is_file():
            raise ModelError(f"{path} is missing. Copy the whole model folder again.")
        if path.stat().st_size > limit:
            raise ModelError(f"{path} is past the limit of {limit // 2**20} MB.")
    path = folder / DESCRIPTION
    try:
        content = json.loads(path.read_bytes())
        version = content.get("format") if isinstance(content, dict) else None
        if isinstance(version, int) and version > FORMAT:
            raise ModelError(
                f"{path} has format {version}, and this CrossDx reads up to {FORMAT}. Upgrade it."
            )
        description = Description.model_validate(content)
        with (folder / WEIGHTS).open("rb") as stream:
            digest = hashlib.file_digest(stream, lambda: hashlib.sha256(path.read_bytes()))
        return ModelFolder(folder, digest.hexdigest(), description)
    except (ValueError, RecursionError, OSError) as error:
        cause = explain(error) if isinstance(error, ValidationError) else error
        raise ModelError(f"{path} is damaged ({cause}). Copy the model again.") from error
