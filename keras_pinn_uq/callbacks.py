"""Keras callbacks."""

import keras

from .core.private import sublayers
from .layers.sigma import SigmaNetwork


class FreezeSchedule(keras.callbacks.Callback):
    """Applies the `frozen_epochs` of every `SigmaNetwork` in a plain Keras model.

    It also keeps Adam from overshooting on their release. Our own models need no such callback.

    Example:
        >>> sigma = pq.layers.SigmaNetwork(frozen_epochs=5)
        >>> model = keras.Sequential([sigma])
        >>> model.compile("adam", "mse")
        >>> schedule = pq.callbacks.FreezeSchedule()
        >>> history = model.fit(np.ones((4, 1)), np.ones((4, 1)), callbacks=[schedule], verbose=0)
        >>> sigma.frozen
        True
    """

    def on_train_begin(self, logs: dict[str, float] | None = None) -> None:
        self.networks = [each for each in sublayers(self.model) if isinstance(each, SigmaNetwork)]
        for network in self.networks:
            network.gate.follow(self.model.optimizer)

    def on_epoch_begin(self, epoch: int, logs: dict[str, float] | None = None) -> None:
        for network in self.networks:
            network.follow_schedule(epoch)
