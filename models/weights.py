"""Saving a model's tensors, and loading them once they are known to be the right ones."""

from __future__ import annotations

from pathlib import Path

import safetensors.torch
import torch
from safetensors import SafetensorError
from torch import Tensor, nn

from .card import model_card
from .description import PRETRAINED, Description
from .errors import ModelError
from .model import Model
from .storage import CARD, DESCRIPTION, WEIGHTS, ModelFolder


def save_model(network: nn.Module, description: Description, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    tensors = {name: value.cpu().contiguous() for name, value in network.state_dict().items()}
    (folder / WEIGHTS).write_bytes(safetensors.torch.save(tensors))
    (folder / CARD).write_text(model_card(description), encoding="utf-8")
    (folder / DESCRIPTION).write_text(description.model_dump_json(indent=2), encoding="utf-8")


def read_weights(path: Path) -> dict[str, Tensor]:
    try:
        weights = safetensors.torch.load_file(path)
    except (SafetensorError, OSError) as error:
        raise ModelError(f"{path} cannot be read ({error}). Copy the model again.") from error
    if not all(value.isfinite().all() for value in weights.values()):
        raise ModelError(f"{path} is damaged (some weights are not numbers). Copy the model again.")
    return weights


def load_model(folder: ModelFolder, device: str = "cpu") -> Model:
    if folder.description.method == PRETRAINED:
        raise ModelError(f"{folder.path} holds encoders and no classifier. Give it to --init.")
    weights = read_weights(folder.path / WEIGHTS)
    # Built without memory first, so a description cannot ask for more than its weights hold.
    with torch.device("meta"):
        expected = Model(folder.description).state_dict()
    if _shapes(expected) != _shapes(weights):
        raise ModelError(
            f"{folder.path / WEIGHTS} does not match its {DESCRIPTION}. Copy the model again."
        )
    with torch.random.fork_rng([]):
        model = Model(folder.description)
    model.load_state_dict(weights)
    return model.to(device)


def _shapes(tensors: dict[str, Tensor]) -> dict[str, torch.Size]:
    return {name: value.shape for name, value in tensors.items()}
