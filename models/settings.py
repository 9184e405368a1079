"""Every setting of a model. The defaults are the `compact` preset for volumes."""

from __future__ import annotations

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

Share = Annotated[float, Field(ge=0, le=1)]
Amount = Annotated[float, Field(ge=0, le=1e6)]
Size = Annotated[int, Field(ge=1, le=4096)]
Backbone = Literal["vit", "cnn"]


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


def explain(error: ValidationError) -> str:
    """The first few problems, each with the key it is about."""
    problems = error.errors()[:3]
    return "; ".join(f"{'.'.join(map(str, p['loc'])) or 'file'}: {p['msg']}" for p in problems)


class GridSettings(Frozen):
    """What a network sees of a template-space image, or of a connectome."""

    spacing_mm: int = Field(4, ge=1, le=16, description="Voxel size.")
    box_mm: tuple[Size, Size, Size] = Field((160, 192, 160), description="Extent around the brain.")
    images: tuple[Literal["warped", "affine"], ...] = Field(
        ("warped", "affine"), min_length=1, max_length=2, description="The CNN sees the last."
    )
    detail_mm: Amount = Field(6.0, description="Subtract a Gaussian blur of this SD; 0 does not.")
    edges: Literal["stabilised", "published"] = Field(
        "stabilised", description="Root counts and matrix log; or log counts and Fisher's z."
    )


class NetworkSettings(Frozen):
    """Sizes of the encoders and classifiers."""

    cnn: Literal["small", "resnet34"] = Field("small", description="The convolutional encoder.")
    channels: Size = Field(16, description="Width of the small CNN's first layer.")
    patch: Size | None = Field(8, description="Patch side. Unset: from `patches_per_side`.")
    patches_per_side: int = Field(10, ge=1, le=64, description="For connectomes of any size.")
    width: Size = Field(64, description="Token width.")
    depth: int = Field(2, ge=1, le=48, description="Transformer layers.")
    heads: int = Field(2, ge=1, le=64, description="Attention heads.")
    head_width: Size = Field(32, description="Width of one head.")
    mlp: Size = Field(128, description="Hidden width of a transformer layer.")
    qkv_bias: bool = Field(True, description="Bias on queries, keys and values.")
    dropout: Share = Field(0.0, description="Dropout inside transformer layers.")
    embedding_dropout: Share = Field(0.0, description="Dropout on the embedded patches.")
    position_gain: bool = Field(True, description="Scale each patch's token by learned weights.")
    features: Size = Field(64, description="Width of encoder outputs and classifiers.")
    standardise: bool = Field(True, description="Z-score inputs by the source, but for a CNN.")
    imagenet: str | None = Field(None, description="Hugging Face name or folder of ViT weights.")


class TrainingSettings(Frozen):
    """The optimiser and its schedule."""

    steps: int = Field(1100, ge=1, le=10**7, description="Source and adaptation steps together.")
    source_share: Share = Field(0.75, description="The share of the steps that is source only.")
    batch: Size = Field(16, description="Scans per domain and step.")
    optimiser: Literal["adamw", "sgd"] = Field("adamw", description="SGD has momentum 0.9.")
    rate: Amount = Field(1e-3, description="Rate of classifiers.")
    cnn_rate: Amount = Field(2e-3, description="Rate of a CNN or MLP encoder.")
    vit_rate: Amount = Field(1e-3, description="Rate of a ViT encoder.")
    discriminator_rate: Amount = Field(3e-2, description="Rate of domain discriminators.")
    adaptation_rate: Amount = Field(0.2, description="Factor on all rates while adapting.")
    weight_decay: Amount = Field(0.05, description="Weight decay.")
    schedule: Literal["cosine", "constant"] = Field("cosine", description="Decay within a stage.")
    warm_up: Share = Field(0.05, description="The share of a stage spent raising the rate.")
    clip: Amount | None = Field(1.0, description="Largest gradient norm of each trained part.")
    restart: bool = Field(False, description="With a source, adapt from the initial weights.")
    update_batchnorm: bool = Field(False, description="Let BatchNorm see the target.")
    precision: Literal["auto", "fp32", "bf16"] = Field("auto", description="Of training only.")
    held_out: float = Field(0.15, ge=0, le=0.5, description="Source people kept for calibration.")


class ViewSettings(Frozen):
    """One random view of a scan. Each number is the largest change."""

    flip: bool = Field(True, description="Swap left and right half of the time.")
    scale: Share = Field(0.0, description="Change of size.")
    degrees: Amount = Field(0.0, description="Rotation about each axis.")
    shift_mm: Amount = Field(0.0, description="Translation.")
    elastic_mm: Amount = Field(0.0, description="Displacement of 5 control points a side.")
    scanner: Amount = Field(0.0, description="Strength of changes in blur, contrast and shading.")
    noise: Amount = Field(0.0, description="SD of added noise.")


class CdaSettings(Frozen):
    """Collaborative domain adaptation."""

    stages: tuple[Literal[1, 2, 3], ...] = Field((1, 2, 3), description="Stages to run.")
    backbones: tuple[Backbone, Backbone] = Field(("vit", "cnn"), description="The two encoders.")
    focal_gamma: Amount = Field(2.0, description="Exponent of the focal loss.")
    jsd_limit: Amount = Field(0.1, description="The paper's tau.")
    vit_threshold: Share = Field(0.5, description="The paper's theta 1.")
    cnn_threshold: Share = Field(0.8, description="The paper's theta 2.")
    teachers: tuple[Backbone, ...] = Field(("vit", "cnn"), description="Branches that teach.")
    inference: Backbone = Field("cnn", description="The branch that predicts.")
    explorer: Backbone = Field("vit", description="The branch that explores boundaries.")
    interleave: bool = Field(True, description="Stages 2 and 3 together, with the source loss.")
    shared_classifiers: bool = Field(True, description="Train each classifier on both encoders.")
    still_vit: bool = Field(True, description="Give the ViT the `still` view of every scan.")
    debias: bool = Field(True, description="Hold pseudo-labels to the estimated class shares.")


class TatSettings(Frozen):
    """The transferability-aware transformer."""

    alpha: Amount = Field(1.0, description="Weight of the global discriminator; 0 removes it.")
    beta: Amount = Field(0.01, description="Weight of the local discriminator; 0 removes it.")


class ComparisonSettings(Frozen):
    """The comparison methods."""

    weight: Amount | None = Field(None, description="Of the transfer loss. Unset: the method's.")
    components: Size = Field(30, description="Dimensions kept by TCA, JDA and SCA.")
    regularisation: Amount = Field(1.0, description="TCA's mu, JDA's lambda, SCA's delta.")
    between_class: Share = Field(0.5, description="SCA's beta.")
    site_scaling: bool = Field(True, description="Per-site z-scores in `linear`.")


class ExtraSettings(Frozen):
    """What `compact` adds around a method."""

    align_site: bool = Field(False, description="Match each input's mean and SD to the source's.")
    linear_member: bool = Field(False, description="Average with a logistic regression.")
    linear_c: float = Field(1.0, gt=0, le=1e6, description="Its inverse regularisation.")
    average_flips: bool = Field(True, description="Average a volume with its mirror image.")
    calibrate: bool = Field(True, description="Fit a temperature on held-out source scans.")
    safeguards: bool = Field(True, description="Keep the source model where adapting could harm.")


class OpenSetSettings(Frozen):
    """When a scan is called unknown."""

    score: Literal["entropy", "energy", "mahalanobis"] = Field(
        "mahalanobis", description="What makes a scan atypical."
    )
    accept: Share = Field(0.9, description="The share of held-out source scans to accept.")
    tau: Share | None = Field(None, description="Reject above this entropy in bits instead.")


class Settings(Frozen):
    preset: Literal["compact", "paper"] = "compact"
    grid: GridSettings = GridSettings()
    network: NetworkSettings = NetworkSettings()
    training: TrainingSettings = TrainingSettings()
    weak: ViewSettings = ViewSettings(scale=0.04, degrees=4, shift_mm=4, scanner=1.0)
    strong: ViewSettings = ViewSettings(
        scale=0.06, degrees=6, shift_mm=6, elastic_mm=4, scanner=1.0, noise=0.1
    )
    still: ViewSettings = ViewSettings(scanner=0.3, noise=0.4)
    cda: CdaSettings = CdaSettings()
    tat: TatSettings = TatSettings()
    comparison: ComparisonSettings = ComparisonSettings()
    extras: ExtraSettings = ExtraSettings()
    open_set: OpenSetSettings = OpenSetSettings()

    @property
    def source_steps(self) -> int:
        return max(1, round(self.training.steps * self.training.source_share))

    @property
    def adaptation_steps(self) -> int:
        return max(1, self.training.steps - self.source_steps)
