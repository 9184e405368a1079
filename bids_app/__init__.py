"""CrossDx: brain MRI classifiers that adapt to a new site without labels."""

from .api import Outcome, evaluate, group, participant, pretrain, train
from .errors import CrossDxError
from .version import __version__

__all__ = [
    "CrossDxError",
    "Outcome",
    "__version__",
    "evaluate",
    "group",
    "participant",
    "pretrain",
    "train",
]
