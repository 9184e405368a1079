"""The methods text, sentence by sentence from what ran."""

from __future__ import annotations

from collections.abc import Mapping

from .records import Cite, EvaluationRecord, ModelRecord, Paragraph, RunRecord

PACKAGES = (
    "crossdx",
    "nipype",
    "deepbet",
    "picsl-greedy",
    "antspyx",
    "dipy",
    "torch",
    "torchio",
    "monai",
    "scikit-learn",
)
# In the order that they run. {package} becomes that package's version.
STEPS: dict[str, Paragraph] = {
    "reused-t1w": ["Bias-corrected T1w images and brain masks were taken from earlier derivatives"],
    "deepbet": ["Whole heads were skull-stripped with deepbet {deepbet}", Cite("deepbet")],
    "own-mask": ["Scans that were already skull-stripped kept their masks"],
    "n4": ["Intensity non-uniformity was corrected inside the mask with N4", Cite("n4")],
    "greedy": [
        "Brains were registered to the ICBM 2009a symmetric template",
        Cite("icbm"),
        " rigidly, affinely and then non-linearly at 2 mm with Greedy {picsl-greedy}",
        Cite("greedy"),
    ],
    "affine": [
        "Brains were registered to the ICBM 2009a symmetric template",
        Cite("icbm"),
        " affinely only, with Greedy {picsl-greedy}",
        Cite("greedy"),
    ],
    "syn": [
        "Brains were registered to the ICBM 2009a symmetric template",
        Cite("icbm"),
        " with the default SyN of ANTsPy {antspyx}",
        Cite("syn"),
    ],
    "reused-dwi": ["Preprocessed diffusion images were taken from QSIPrep"],
    "denoise": [
        "Diffusion images were corrected for shading with N4",
        Cite("n4"),
        ", denoised by Marchenko-Pastur PCA",
        Cite("mppca"),
        " and corrected for motion, with their b-vectors rotated, but not for distortion",
    ],
    "csd": [
        "Fibre orientations were estimated by constrained spherical deconvolution",
        Cite("csd"),
    ],
    "multi-shell": ["Multi-shell scans were deconvolved with a response for each shell"],
    "tracking": [
        "Streamlines were tracked with DIPY {dipy}",
        Cite("dipy"),
        " and counted between regions",
    ],
    "destrieux": ["The regions were FreeSurfer's 148 of the Destrieux atlas", Cite("destrieux")],
    "template-atlas": ["The regions were those of an atlas brought from template space"],
}
METHODS = {
    "cda": "collaborative domain adaptation (CDA) of a vision transformer and a CNN",
    "tat": "a transferability-aware transformer (TAT)",
    "source-only": "a network trained on the source alone",
    "linear": "L2-regularised logistic regression",
    "adabn": "adaptive batch normalisation (AdaBN)",
    "combat": "ComBat and logistic regression",
    "tca": "transfer component analysis (TCA)",
    "jda": "joint distribution adaptation (JDA)",
    "sca": "scatter component analysis (SCA)",
    "dan": "a deep adaptation network (DAN)",
    "dann": "a domain-adversarial network (DANN)",
    "deepcoral": "Deep CORAL",
    "adda": "adversarial discriminative domain adaptation (ADDA)",
    "daan": "a dynamic adversarial adaptation network (DAAN)",
    "bnm": "batch nuclear-norm maximisation (BNM)",
    "dsan": "a deep subdomain adaptation network (DSAN)",
    "shot++": "source hypothesis and labelling transfer (SHOT++)",
    "tvt": "a transferable vision transformer (TVT)",
    "ssrt": "safe self-refinement for transformers (SSRT)",
}
UNCITED = ("source-only", "linear")
WITHOUT_STEPS = ("linear", "combat")
MATRIX_LOG = "Correlation matrices were replaced by a regularised logarithm"
EDGES = {
    ("count", "relative"): "Counts were divided by the product of their two nodes' strengths above "
    "the diagonal, and replaced by their square roots below it",
    ("count", "published"): "Counts were transformed as log2(count + 1)",
    ("count", "stabilised"): "Counts were replaced by their square roots",
    ("correlation", "published"): "Correlations were transformed to Fisher's z",
    ("correlation", "stabilised"): MATRIX_LOG,
    ("correlation", "relative"): MATRIX_LOG,
}


def methods_text(run: RunRecord) -> list[Paragraph]:
    opening: list[Paragraph] = [[f"Data were analysed with CrossDx {run.versions['crossdx']}"]]
    if run.steps:
        opening += [[f"Preprocessing ran on Nipype {run.versions['nipype']}", Cite("nipype")]]
        opening += [_versioned(STEPS[step], run.versions) for step in STEPS if step in run.steps]
        opening += [["Scans that failed an automatic check of their alignment were excluded"]]
    paragraphs = [opening]
    if run.model:
        paragraphs += [_model(run.model, run.versions), _adaptation(run.model)]
    if run.evaluation:
        paragraphs.append(_evaluation(run.evaluation))
    return [_joined(sentences) for sentences in paragraphs if sentences]


def _joined(sentences: list[Paragraph]) -> Paragraph:
    return [part for sentence in sentences for part in (*sentence, ". ")]


def _versioned(sentence: Paragraph, versions: Mapping[str, str]) -> Paragraph:
    return [part.format_map(versions) if isinstance(part, str) else part for part in sentence]


def _named(method: str) -> Paragraph:
    cited = method in METHODS and method not in UNCITED
    return [METHODS.get(method, method), *[Cite(method.rstrip("+"))] * cited]


def _model(model: ModelRecord, versions: Mapping[str, str]) -> list[Paragraph]:
    settings, training = model.settings, model.training
    sentences: list[Paragraph] = []
    if model.kind == "t1w":
        grid = settings["grid"]
        sentences.append(
            [
                f"The {' and the '.join(grid['images'])} image of each scan, averaged to "
                f"{grid['spacing_mm']} mm, had its histogram standardised",
                Cite("nyul"),
                f" to the source's and was z-scored with TorchIO {versions['torchio']}",
                Cite("torchio"),
                f", and a Gaussian blur of {grid['detail_mm']:g} mm was subtracted"
                * bool(grid["detail_mm"]),
            ]
        )
    elif model.kind == "connectome":
        kind = (model.scale, settings["grid"]["edges"])
        transform = "Edges were left as given" if model.scale == "plain" else EDGES[kind]
        sentences.append([f"{transform}, and each matrix was z-scored"])
    people = f"{training['people']} people of {training['dataset']}"
    if model.method not in METHODS:
        return [*sentences, [f"Encoders were pretrained by (masked) autoencoding on {people}"]]
    sentences.append(
        [
            f"A model of {model.predicts} was trained on {people}, using ",
            *_named(model.method),
            f" with the {settings['preset']} preset, in PyTorch {versions['torch']}",
            Cite("pytorch"),
        ]
    )
    if model.method not in WITHOUT_STEPS:
        schedule = settings["training"]
        steps = round(schedule["steps"] * schedule["source_share"])
        start = "pretrained" if training["pretrained"] else "random"
        sentences.append(
            [
                f"From {start} weights, it took {steps} "
                f"steps of {schedule['batch']} scans, and the last checkpoint was used"
            ]
        )
    if settings["network"]["cnn"] == "resnet34" and model.kind == "t1w" and model.method != "tat":
        sentences.append([f"The CNN was the ResNet-34 of MONAI {versions['monai']}", Cite("monai")])
    if settings["extras"]["linear_member"]:
        sentences.append(["Its logits were averaged with those of a logistic regression"])
    if settings["extras"]["calibrate"] and training["held_out_people"]:
        held_out = training["held_out_people"]
        sentences.append([f"Probabilities were calibrated on {held_out} held-out source people"])
    if model.has_maps:
        sentences.append(["Transferability was the entropy of a discriminator on patch tokens"])
    return sentences


def _adaptation(model: ModelRecord) -> list[Paragraph]:
    adaptation = model.adaptation
    if adaptation is None:
        return [["It was applied without adaptation"]] * (model.method in METHODS)
    if not adaptation["applied"]:
        return [["Adaptation was not applied"], [adaptation["reason"].rstrip(".")]]
    how = (
        "together with the labelled source scans"
        if adaptation["with_source"]
        else "without the source scans, from aggregate statistics stored in the model"
    )
    sentences: list[Paragraph] = [
        [f"It was adapted to {adaptation['people']} unlabelled people, {how}"]
    ]
    if model.settings["extras"]["align_site"]:
        sentences.append(
            [
                "The site's inputs were first matched to the source's mean and spread, allowing "
                "for its estimated class shares"
            ]
        )
    return [*sentences, ["No target label was read"]]


def _evaluation(evaluation: EvaluationRecord) -> list[Paragraph]:
    compared: Paragraph = ["The methods compared were "]
    for place, method in enumerate(evaluation.methods):
        compared += ["; " * bool(place), *_named(method)]
    folds = f"{evaluation.repeats} x {evaluation.folds} stratified folds, split by person"
    if not evaluation.with_source:
        protocol = f"They were cross-validated without adaptation, in {folds}"
    elif evaluation.folds == 1:
        protocol = (
            "Each was adapted on the whole target and scored on the same scans (transductive)"
        )
    else:
        protocol = (
            f"The target was divided into {folds}; each was scored after adapting on the rest"
        )
    statistics: Paragraph = [
        f"Intervals are from {evaluation.draws} bootstrap draws of people, and paired tests were "
        "corrected by Holm's method",
        Cite("holm"),
    ]
    labels: Paragraph = ["Target labels served only to stratify folds and to score"]
    return [compared, [protocol], *[labels] * evaluation.with_source, statistics]
