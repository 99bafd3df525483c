"""One line of progress, for a fit whose number of epochs nobody knows beforehand."""

import sys
import time

import keras


class ProgressLine(keras.callbacks.Callback):
    """Rewritten in place on a terminal or in a notebook. A file gets its last state only."""

    def __init__(self, tolerance: float) -> None:
        super().__init__()
        self.tolerance, self.start, self.text = tolerance, 0.0, ""
        self.live = sys.stdout.isatty() or "ipykernel" in sys.modules

    def on_train_begin(self, logs: object = None) -> None:
        self.start = time.perf_counter()
        self._show("Fitting")

    def on_epoch_end(self, epoch: int, logs: dict[str, float]) -> None:
        text = f"Fitting: epoch {epoch + 1}, {time.perf_counter() - self.start:.1f} s"
        if "estimated_error" in logs:
            text += f", numerical error {logs['estimated_error']:.1e}"
        self._show(f"{text} (tolerance {self.tolerance:g})")

    def on_train_end(self, logs: object = None) -> None:
        print("" if self.live else self.text, flush=True)

    def _show(self, text: str) -> None:
        self.text = text.ljust(len(self.text)) if self.live else text
        if self.live:
            print(f"\r{self.text}", end="", flush=True)
