"""The layout's rules, and the package as users install it."""

import ast
import shutil
import site
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tests.datasets import read_tsv

ROOT = Path(__file__).parents[1]
PARTS = ("workflows", "models", "boilerplate")
FORBIDDEN = {
    "workflows": {"sklearn", "monai"},
    "models": {"nipype", "ants", "bids"},
    "boilerplate": {"numpy", "torch"},
}


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("part", PARTS)
def test_a_part_imports_neither_the_others_nor_the_app(part):
    for path in (ROOT / part).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.level:
                assert node.level <= len(path.relative_to(ROOT / part).parts), path
            elif isinstance(node, ast.Import | ast.ImportFrom):
                names = (
                    [node.module]
                    if isinstance(node, ast.ImportFrom)
                    else [n.name for n in node.names]
                )
                assert not {name.split(".")[0] for name in names} & {
                    "bids_app",
                    *PARTS,
                    *FORBIDDEN[part],
                }, path


def test_help_imports_nothing_heavy():
    script = "import sys, bids_app.cli as c; c.build_parser().format_help(); print(*sys.modules)"
    assert not {"torch", "ants", "numpy", "nipype"} & set(run(sys.executable, "-c", script).split())


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    """A repository of the working tree's package files."""
    folder = tmp_path_factory.mktemp("checkout")
    for name in ("bids_app", *PARTS):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("setup.cfg", "pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, folder)
    git = ("git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@example.org")
    for command in (["init"], ["add", "."], ["commit", "-m", "Test"]):
        run(*git, *command)
    return folder


@pytest.fixture(scope="module")
def wheel(checkout, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    run(sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", folder, checkout)
    return next(folder.glob("*.whl"))


def test_the_wheel_holds_every_file_under_one_name(checkout, wheel):
    tracked = [name for name in run("git", "-C", checkout, "ls-files").split() if "/" in name]
    expected = {name if name.startswith("bids_app/") else f"bids_app/{name}" for name in tracked}
    assert {
        name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info" not in name
    } == expected


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_the_main_job_runs_installed_outside_the_checkout(
    origin, checkout, wheel, brains, tmp_path
):
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv")
    # A plain path shares the dependencies, but not the hook that makes the checkout importable.
    packages = next(tmp_path.glob("venv/lib/*/site-packages"))
    (tmp_path / "venv/bin/deno").symlink_to(Path(sys.executable).with_name("deno"))
    (packages / "dependencies.pth").write_text(site.getsitepackages()[0])
    python, source = (
        tmp_path / "venv/bin/python",
        wheel if origin == "wheel" else f"git+{checkout.as_uri()}",
    )
    run(
        python,
        "-m",
        "pip",
        "install",
        "--no-deps",
        "--no-build-isolation",
        "--ignore-installed",
        source,
        cwd=tmp_path,
    )
    assert run(
        python, "-c", "import bids_app.models as m; print(m.__file__)", cwd=tmp_path
    ).startswith(str(packages))
    run(
        tmp_path / "venv/bin/bids_app",
        brains[0],
        "out",
        "participant",
        "--participant-label",
        "01",
        cwd=tmp_path,
    )
    assert read_tsv(next(tmp_path.glob("out/sub-01/anat/*_predictions.tsv")))[0]["status"] == "done"
