"""Rendering a page. Everything is escaped, and nothing is loaded from outside the folder."""

from __future__ import annotations

from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import quote

import jinja2

from ..models.card import RESEARCH_ONLY
from ..outputs.files import write_text
from ..outputs.names import FolderFiles
from ..version import software


@cache
def _environment() -> jinja2.Environment:
    return jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )


def write_page(out_dir: Path, name: str, template: str, **content: Any) -> Path:
    def link(path: Path) -> str | None:
        """Relative to the page, or None for a file that is not there."""
        return quote(path.relative_to(out_dir).as_posix()) if path.exists() else None

    files = FolderFiles(out_dir)
    shared = {"link": link, "folder": files, "research_only": RESEARCH_ONLY, "software": software()}
    text = _environment().get_template(template).render(title=name, **shared, **content)
    write_text(files.page(name), text)
    return files.page(name)
