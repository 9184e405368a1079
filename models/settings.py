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

    spacing_mm: int = Field(default=4, ge=1, le=16, description="Voxel size.")
    box_mm: tuple[Size, Size, Size] = Field(
        default=(160, 192, 160), description="Extent around the brain."
    )
    images: tuple[Literal["warped", "affine"], ...] = Field(
        default=("warped", "affine"),
        min_length=1,
        max_length=2,
        description="The CNN sees the last.",
    )
    detail_mm: Amount = Field(
        default=6.0, description="Subtract a Gaussian blur of this SD; 0 does not."
    )
    edges: Literal["relative", "stabilised", "published"] = Field(
        default="relative",
        description="Counts over expected and their roots, the roots alone, or logs. Correlations "
        "take the matrix log, or under `published` Fisher's z.",
    )


class NetworkSettings(Frozen):
    """Sizes of the encoders and classifiers."""

    cnn: Literal["small", "resnet34"] = Field(
        default="small", description="The convolutional encoder."
    )
    channels: Size = Field(default=16, description="Width of the small CNN's first layer.")
    patch: Size | None = Field(default=8, description="Patch side. Unset: from `patches_per_side`.")
    patches_per_side: int = Field(
        default=10, ge=1, le=64, description="For connectomes of any size."
    )
    width: Size = Field(default=64, description="Token width.")
    depth: int = Field(default=2, ge=1, le=48, description="Transformer layers.")
    heads: int = Field(default=2, ge=1, le=64, description="Attention heads.")
    head_width: Size = Field(default=32, description="Width of one head.")
    mlp: Size = Field(default=128, description="Hidden width of a transformer layer.")
    qkv_bias: bool = Field(default=True, description="Bias on queries, keys and values.")
    dropout: Share = Field(default=0.0, description="Dropout inside transformer layers.")
    embedding_dropout: Share = Field(default=0.0, description="Dropout on the embedded patches.")
    position_gain: bool = Field(
        default=True, description="Scale each patch's token by learned weights."
    )
    features: Size = Field(default=64, description="Width of encoder outputs and classifiers.")
    standardise: bool = Field(
        default=True, description="Z-score inputs by the source, but for a CNN."
    )
    imagenet: str | None = Field(
        default=None, description="Hugging Face name or folder of ViT weights."
    )


class TrainingSettings(Frozen):
    """The optimiser and its schedule."""

    steps: int = Field(
        default=1100, ge=1, le=10**7, description="Source and adaptation steps together."
    )
    source_share: Share = Field(
        default=0.75, description="The share of the steps that is source only."
    )
    batch: Size = Field(default=16, description="Scans per domain and step.")
    optimiser: Literal["adamw", "sgd"] = Field(default="adamw", description="SGD has momentum 0.9.")
    rate: Amount = Field(default=1e-3, description="Rate of classifiers.")
    cnn_rate: Amount = Field(default=2e-3, description="Rate of a CNN or MLP encoder.")
    vit_rate: Amount = Field(default=1e-3, description="Rate of a ViT encoder.")
    # An encoder that outruns its discriminator fools it by swapping the sites, not merging them.
    discriminator_rate: Amount = Field(default=5e-2, description="Rate of domain discriminators.")
    adaptation_rate: Amount = Field(default=0.2, description="Factor on all rates while adapting.")
    weight_decay: Amount = Field(default=0.05, description="Weight decay.")
    schedule: Literal["cosine", "constant"] = Field(
        default="cosine", description="Decay within a stage."
    )
    warm_up: Share = Field(default=0.05, description="The share of a stage spent raising the rate.")
    clip: Amount | None = Field(
        default=1.0, description="Largest gradient norm of each trained part."
    )
    restart: bool = Field(
        default=False, description="With a source, adapt from the initial weights."
    )
    update_batchnorm: bool = Field(default=False, description="Let BatchNorm see the target.")
    precision: Literal["auto", "fp32", "bf16"] = Field(
        default="auto", description="Of training only."
    )
    held_out: float = Field(
        default=0.15, ge=0, le=0.5, description="Source people kept for calibration."
    )


class ViewSettings(Frozen):
    """One random view of a scan. Each number is the largest change."""

    flip: bool = Field(default=True, description="Swap left and right half of the time.")
    scale: Share = Field(default=0.0, description="Change of size.")
    degrees: Amount = Field(default=0.0, description="Rotation about each axis.")
    shift_mm: Amount = Field(default=0.0, description="Translation.")
    elastic_mm: Amount = Field(default=0.0, description="Displacement of 5 control points a side.")
    scanner: Amount = Field(
        default=0.0, description="Strength of changes in blur, contrast and shading."
    )
    noise: Amount = Field(default=0.0, description="SD of added noise.")


class CdaSettings(Frozen):
    """Collaborative domain adaptation."""

    stages: tuple[Literal[1, 2, 3], ...] = Field(default=(1, 2, 3), description="Stages to run.")
    backbones: tuple[Backbone, Backbone] = Field(
        default=("vit", "cnn"), description="The two encoders."
    )
    focal_gamma: Amount = Field(default=2.0, description="Exponent of the focal loss.")
    jsd_limit: Amount = Field(default=0.1, description="The paper's tau.")
    vit_threshold: Share = Field(default=0.5, description="The paper's theta 1.")
    cnn_threshold: Share = Field(default=0.8, description="The paper's theta 2.")
    teachers: tuple[Backbone, ...] = Field(
        default=("vit", "cnn"), description="Branches that teach."
    )
    inference: Backbone = Field(default="cnn", description="The branch that predicts.")
    explorer: Backbone = Field(default="vit", description="The branch that explores boundaries.")
    interleave: bool = Field(
        default=True, description="Stages 2 and 3 together, with the source loss."
    )
    shared_classifiers: bool = Field(
        default=True, description="Train each classifier on both encoders."
    )
    still_vit: bool = Field(
        default=True, description="Give the ViT the `still` view of every scan."
    )
    debias: bool = Field(
        default=True, description="Hold pseudo-labels to the estimated class shares."
    )


class TatSettings(Frozen):
    """The transferability-aware transformer."""

    alpha: Amount = Field(
        default=1.0, description="Weight of the global discriminator; 0 removes it."
    )
    beta: Amount = Field(
        default=0.01, description="Weight of the local discriminator; 0 removes it."
    )


class ComparisonSettings(Frozen):
    """The comparison methods."""

    weight: Amount | None = Field(
        default=None, description="Of the transfer loss. Unset: the method's."
    )
    components: Size = Field(default=30, description="Dimensions kept by TCA, JDA and SCA.")
    regularisation: Amount = Field(default=1.0, description="TCA's mu, JDA's lambda, SCA's delta.")
    between_class: Share = Field(default=0.5, description="SCA's beta.")
    site_scaling: bool = Field(default=True, description="Per-site z-scores in `linear`.")


class ExtraSettings(Frozen):
    """What `compact` adds around a method."""

    align_site: bool = Field(
        default=False, description="Match each input's mean and SD to the source's."
    )
    linear_member: bool = Field(default=False, description="Average with a logistic regression.")
    linear_c: Annotated[float, Field(gt=0, le=1e6)] | None = Field(
        default=1.0, description="Its inverse regularisation. Unset: cross-validated on the source."
    )
    linear_say: float = Field(
        default=1.0, gt=0, le=1e3, description="Its weight, where the network's is 1."
    )
    average_flips: bool = Field(default=True, description="Average a volume with its mirror image.")
    calibrate: bool = Field(default=True, description="Fit a temperature on held-out source scans.")
    safeguards: bool = Field(
        default=True, description="Keep the source model where adapting could harm."
    )


class OpenSetSettings(Frozen):
    """When a scan is called unknown."""

    score: Literal["entropy", "energy", "mahalanobis"] = Field(
        default="mahalanobis", description="What makes a scan atypical."
    )
    accept: Share = Field(default=0.9, description="The share of held-out source scans to accept.")
    tau: Share | None = Field(
        default=None, description="Reject above this entropy in bits instead."
    )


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
