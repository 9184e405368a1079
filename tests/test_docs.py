import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

from tests.datasets import read_tsv

ROOT = Path(__file__).parents[1]


def test_the_generated_pages_are_current():
    generators = runpy.run_path(ROOT / "docs/generate.py")
    for name in ("flags", "settings"):
        assert (ROOT / f"docs/{name}.md").read_text() == generators[name]()


def test_every_link_leads_somewhere():
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")):
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / file if file else page
            assert target.exists(), (page, file)
            if anchor:
                assert f"# {anchor.replace('-', ' ')}\n" in target.read_text().lower(), (
                    page,
                    anchor,
                )


def test_the_tutorial_runs_as_printed(tmp_path):
    commands = "".join(
        re.findall(r"(?s)```bash\n(.*?)```", (ROOT / "docs/tutorial.md").read_text())
    )
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    done = subprocess.run(
        ["bash", "-ec", commands], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    truth = [row["group"] for row in read_tsv(tmp_path / "study/target/participants.tsv")]
    rows = read_tsv(tmp_path / "study/out/group_predictions.tsv")[1::2]
    assert {row["adaptation_applied"] for row in rows} == {"true"}
    assert sum(row["prediction"] == label for row, label in zip(rows, truth, strict=True)) >= 18
    assert (tmp_path / "study/out/evaluation.html").exists()
