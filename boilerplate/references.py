"""The works that the methods text can cite."""

from __future__ import annotations

from typing import NamedTuple


class Reference(NamedTuple):
    """`author` is the first author's family name; `venue` is the journal or conference."""

    author: str
    year: int
    title: str
    venue: str
    alone: bool = False

    @property
    def short(self) -> str:
        return f"{self.author}{'' if self.alone else ' et al.'} {self.year}"


TMI = "IEEE Transactions on Medical Imaging"
PAMI = "IEEE Transactions on Pattern Analysis and Machine Intelligence"
REFERENCES = {
    "nipype": Reference(
        "Gorgolewski", 2011,
        "Nipype: a flexible, lightweight and extensible neuroimaging data processing framework in "
        "Python", "Frontiers in Neuroinformatics",
    ),
    "deepbet": Reference(
        "Fisch", 2024,
        "deepbet: fast brain extraction of T1-weighted MRI using convolutional neural networks",
        "Computers in Biology and Medicine",
    ),
    "n4": Reference("Tustison", 2010, "N4ITK: improved N3 bias correction", TMI),
    "icbm": Reference(
        "Fonov", 2011, "Unbiased average age-appropriate atlases for pediatric studies",
        "NeuroImage",
    ),
    "greedy": Reference(
        "Yushkevich", 2016,
        "Fast automatic segmentation of hippocampal subfields and medial temporal lobe subregions "
        "in 3 Tesla and 7 Tesla T2-weighted MRI", "Alzheimer's and Dementia",
    ),
    "syn": Reference(
        "Avants", 2008, "Symmetric diffeomorphic image registration with cross-correlation",
        "Medical Image Analysis",
    ),
    "nyul": Reference("Nyul", 2000, "New variants of a method of MRI scale standardization", TMI),
    "torchio": Reference(
        "Perez-Garcia", 2021,
        "TorchIO: a Python library for efficient loading, preprocessing, augmentation and "
        "patch-based sampling of medical images in deep learning",
        "Computer Methods and Programs in Biomedicine",
    ),
    "pytorch": Reference(
        "Paszke", 2019, "PyTorch: an imperative style, high-performance deep learning library",
        "NeurIPS",
    ),
    "monai": Reference(
        "Cardoso", 2022, "MONAI: an open-source framework for deep learning in healthcare", "arXiv"
    ),
    "dipy": Reference(
        "Garyfallidis", 2014, "Dipy, a library for the analysis of diffusion MRI data",
        "Frontiers in Neuroinformatics",
    ),
    "mppca": Reference(
        "Veraart", 2016, "Denoising of diffusion MRI using random matrix theory", "NeuroImage"
    ),
    "csd": Reference(
        "Tournier", 2007,
        "Robust determination of the fibre orientation distribution in diffusion MRI", "NeuroImage",
    ),
    "destrieux": Reference(
        "Destrieux", 2010,
        "Automatic parcellation of human cortical gyri and sulci using standard anatomical "
        "nomenclature", "NeuroImage",
    ),
    "holm": Reference(
        "Holm", 1979, "A simple sequentially rejective multiple test procedure",
        "Scandinavian Journal of Statistics", alone=True,
    ),
    "cda": Reference("Gao", 2025,
        "Learning from heterogeneous structural MRI via collaborative domain adaptation for "
        "late-life depression assessment", "arXiv"),
    "tat": Reference(
        "Yu", 2025,
        "Domain-adaptive diagnosis of Lewy body disease with transferability aware transformer",
        "MICCAI",
    ),
    "adabn": Reference(
        "Li", 2018, "Adaptive batch normalization for practical domain adaptation",
        "Pattern Recognition",
    ),
    "combat": Reference(
        "Johnson", 2007,
        "Adjusting batch effects in microarray expression data using empirical Bayes methods",
        "Biostatistics",
    ),
    "tca": Reference(
        "Pan", 2011, "Domain adaptation via transfer component analysis",
        "IEEE Transactions on Neural Networks",
    ),
    "jda": Reference(
        "Long", 2013, "Transfer feature learning with joint distribution adaptation", "ICCV"
    ),
    "sca": Reference(
        "Ghifary", 2017,
        "Scatter component analysis: a unified framework for domain adaptation and domain "
        "generalization", PAMI,
    ),
    "dan": Reference(
        "Long", 2015, "Learning transferable features with deep adaptation networks", "ICML"
    ),
    "dann": Reference(
        "Ganin", 2016, "Domain-adversarial training of neural networks",
        "Journal of Machine Learning Research",
    ),
    "deepcoral": Reference(
        "Sun and Saenko", 2016, "Deep CORAL: correlation alignment for deep domain adaptation",
        "ECCV Workshops", alone=True,
    ),
    "adda": Reference("Tzeng", 2017, "Adversarial discriminative domain adaptation", "CVPR"),
    "daan": Reference(
        "Yu", 2019, "Transfer learning with dynamic adversarial adaptation network", "ICDM"
    ),
    "bnm": Reference(
        "Cui", 2020,
        "Towards discriminability and diversity: batch nuclear-norm maximization under label "
        "insufficient situations", "CVPR",
    ),
    "dsan": Reference(
        "Zhu", 2021, "Deep subdomain adaptation network for image classification",
        "IEEE Transactions on Neural Networks and Learning Systems",
    ),
    "shot": Reference(
        "Liang", 2022,
        "Source data-absent unsupervised domain adaptation through hypothesis transfer and "
        "labeling transfer", PAMI,
    ),
    "tvt": Reference(
        "Yang", 2023, "TVT: transferable vision transformer for unsupervised domain adaptation",
        "WACV",
    ),
    "ssrt": Reference(
        "Sun", 2022, "Safe self-refinement for transformer-based domain adaptation", "CVPR"
    ),
}  # fmt: skip
