"""Tie an index to the model that made its vectors."""

from dataclasses import replace

from reelseek.encoders.catalog import Model, find_model
from reelseek.errors import ReelseekError
from reelseek.store.root import Settings


def bind_model(settings: Settings) -> tuple[Settings, Model]:
    """Find the model that the settings name, and check that it is the one that made the stored vectors."""
    if settings.model is None:
        raise ReelseekError(
            "this index holds features from no named model, so it cannot read text: give query vectors "
            "(an HDF5 file, or arrays in Python), or index the features again with --model"
        )
    model = find_model(settings.model)
    if settings.model_digest not in (None, digest := model.digest):
        raise ReelseekError(f"model {model.name} no longer has the weights or preprocessing that built this index")
    if settings.width not in (None, model.width):
        raise ReelseekError(
            f"model {model.name} gives vectors {model.width} wide, but the index's are {settings.width}"
        )
    return replace(settings, model_digest=digest, width=model.width), model
