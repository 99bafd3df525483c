"""Keras callbacks."""

from typing import Any

import keras

from .layers.sigma import SigmaNetwork


class FreezeSchedule(keras.callbacks.Callback):
    """Applies the `frozen_epochs` of every `SigmaNetwork` in a model. A `PINN` needs none."""

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        for layer in self.model._flatten_layers():
            if isinstance(layer, SigmaNetwork):
                layer.follow_schedule(epoch)
