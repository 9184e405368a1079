import re

import pytest

from bids_app.boilerplate import text
from bids_app.boilerplate.formats import as_bibtex, as_latex, as_markdown
from bids_app.boilerplate.records import EvaluationRecord, ModelRecord, RunRecord
from bids_app.models.description import Adaptation, Training
from bids_app.models.methods.registry import METHODS
from bids_app.models.presets import preset_settings

VERSIONS = {package: f"{number}.7" for number, package in enumerate(text.PACKAGES)}


def written(steps=("deepbet", "n4", "greedy"), method="cda", preset="compact", **adaptation):
    settings = preset_settings(preset, method, "t1w").model_dump()
    adapted = Adaptation(people=30, **adaptation).model_dump() if adaptation else None
    model = ModelRecord(
        method, "age", "t1w", "plain", settings, Training().model_dump(), adapted, True
    )
    return as_markdown(text.methods_text(RunRecord(VERSIONS, steps, model)))


@pytest.mark.parametrize(
    ("options", "present", "absent"),
    [
        ({}, ["Greedy 3.7", "(CDA)", "without adaptation", "logistic"], ["SyN", "TAT", "MONAI"]),
        ({"steps": ["own-mask", "n4", "syn"]}, ["ANTsPy 4.7", "Avants"], ["Greedy", "deepbet"]),
        ({"method": "tat"}, ["(TAT)"], ["CDA"]),
        ({"preset": "paper"}, ["ResNet-34", "2 mm"], ["logistic", "blur"]),
        (
            {"with_source": True, "applied": True},
            ["together with the labelled source"],
            ["aggregate"],
        ),
        ({"with_source": False, "applied": True}, ["without the source scans"], ["together"]),
        (
            {"with_source": True, "applied": False, "reason": "Too few."},
            ["not applied. Too few."],
            ["was adapted"],
        ),
    ],
)
def test_the_text_follows_what_ran(options, present, absent):
    found = written(**options)
    assert [words for words in present + absent if words in found] == present


@pytest.mark.parametrize(
    ("preset", "scale", "words"),
    [
        ("compact", "count", "strengths"),
        ("compact", "correlation", "logarithm"),
        ("compact", "plain", "as given"),
        ("paper", "count", "log2"),
        ("paper", "correlation", "Fisher"),
    ],
)
def test_the_text_says_what_was_done_to_the_edges(preset, scale, words):
    settings, training = preset_settings(preset, "tat", "connectome"), Training()
    model = ModelRecord(
        "tat", "sex", "connectome", scale, settings.model_dump(), training.model_dump(), None, True
    )
    assert words in as_markdown(text.methods_text(RunRecord(VERSIONS, (), model)))


def test_every_citation_has_its_bibtex_entry():
    assert text.METHODS.keys() == METHODS.keys()
    evaluation = EvaluationRecord(list(METHODS), 5, 5, True, 100)
    paragraphs = text.methods_text(RunRecord(VERSIONS, list(text.STEPS), evaluation=evaluation))
    cited = set(re.findall(r"\\cite\{(\w+)\}", as_latex(paragraphs)))
    assert len(cited) > 25 and cited == set(re.findall(r"@article\{(\w+),", as_bibtex(paragraphs)))
