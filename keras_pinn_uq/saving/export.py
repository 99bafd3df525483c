"""The folder of a SavedModel, which a running TF Serving never sees half written."""

import contextlib
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

import tensorflow as tf

from .atomic import replacing_folder

GRAPH, FINGERPRINT, EXTRA = "saved_model.pb", "fingerprint.pb", "assets.extra"
ENTRIES = GRAPH, FINGERPRINT, EXTRA, "assets", "variables"


@contextlib.contextmanager
def writing_saved_model(path: str | os.PathLike[str]) -> Iterator[Path]:
    """A folder to write into, which holds the extra assets of any earlier export at `path`."""
    with replacing_folder(Path(path), ENTRIES) as folder:
        if Path(path, EXTRA).is_dir():
            shutil.copytree(Path(path, EXTRA), folder / EXTRA)
        try:
            yield folder
        except tf.errors.OpError as error:
            raise OSError(f"{path} could not be written: {error.message}") from error
