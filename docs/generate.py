"""Write flags.md and settings.md from the code: python docs/generate.py"""

from __future__ import annotations

import json
from pathlib import Path

from bids_app.cli import build_parser
from bids_app.config import DwiSettings
from bids_app.models.presets import preset_settings
from bids_app.models.settings import Frozen, Settings

FLAGS = """\
# Flags

`bids_app BIDS_DIR OUT_DIR LEVEL [options]`. `python docs/generate.py` writes this page.
"""
SETTINGS = """\
# Settings

`--config FILE.toml` changes any of these, as `key = value` under `[section]`.
`python docs/generate.py` writes this page. `[card]` is described in [models](models.md), and
`[sweep]` in [evaluation](evaluation.md). The CDA columns are for T1w scans and the TAT columns for
connectomes; a model's own settings are in its `model.json`.
"""
PRESETS = [
    preset_settings(preset, method, kind)
    for method, kind in (("cda", "t1w"), ("tat", "connectome"))
    for preset in ("compact", "paper")
]


def flags() -> str:
    lines = [FLAGS]
    for group in build_parser()._action_groups:
        if actions := [action for action in group._group_actions if action.dest != "help"]:
            lines += [f"## {str(group.title).capitalize()}\n", "| Flag | Meaning |", "|---|---|"]
            for action in actions:
                value = ",".join(action.choices) if action.choices else action.metavar
                value = "" if action.nargs == 0 else f" {value or action.dest.upper()}"
                names = ", ".join(action.option_strings) + value + "..." * (action.nargs == "+")
                lines.append(
                    f"| `{names if action.option_strings else action.metavar}` | {action.help} |"
                )
            lines.append("")
    return "\n".join(lines)


def section(name: str, versions: list[Frozen], headings: list[str]) -> list[str]:
    kind = type(versions[0])
    lines = [f"## `[{name}]`\n", f"{kind.__doc__}\n", f"| Key | Meaning | {' | '.join(headings)} |"]
    lines.append("|---" * (2 + len(headings)) + "|")
    for key, field in kind.model_fields.items():
        values = (getattr(version, key) for version in versions)
        cells = ("unset" if value is None else f"`{json.dumps(value)}`" for value in values)
        lines.append(f"| `{key}` | {field.description} | {' | '.join(cells)} |")
    return [*lines, ""]


def settings() -> str:
    lines, headings = [SETTINGS], ["CDA", "CDA, paper", "TAT", "TAT, paper"]
    for name in list(Settings.model_fields)[1:]:
        lines += section(name, [getattr(preset, name) for preset in PRESETS], headings)
    return "\n".join(lines + section("dwi", [DwiSettings()], ["Default"]))


if __name__ == "__main__":
    for page in (flags, settings):
        Path(__file__).with_name(f"{page.__name__}.md").write_text(page(), encoding="utf-8")
