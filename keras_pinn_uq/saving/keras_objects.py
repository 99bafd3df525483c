"""Users' Keras objects and functions, checked when saving to be loadable."""

import json
import warnings
from collections.abc import Callable

import keras

from ..core.arrays import Config, Tensor


def object_to_config(instance: object, what: str) -> Config:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            text = json.dumps(keras.saving.serialize_keras_object(instance))
            keras.saving.deserialize_keras_object(json.loads(text), safe_mode=True)
    except (TypeError, ValueError, NotImplementedError) as error:
        raise ValueError(
            f"{what} could not be loaded again in safe mode. Replace any Lambda layer with a "
            "class, and decorate your own classes and functions with "
            f"@keras.saving.register_keras_serializable(). Keras said: {str(error)[:300]}"
        ) from None
    return json.loads(text)  # no tuples: Keras would wrap them when it serializes this again


def object_from_config[T: keras.Layer](config: Config, kind: type[T]) -> T:
    instance = keras.saving.deserialize_keras_object(config)
    if not isinstance(instance, kind):
        raise ValueError(f"expected a {kind.__name__}, but the file holds {type(instance)}.")
    if config.get("build_config") and not instance.built:  # Keras would defer it until too late
        instance.build_from_config(config["build_config"])
    return instance


def function_to_name(function: Callable[..., Tensor]) -> str:
    name = keras.saving.get_registered_name(function) if hasattr(function, "__name__") else ""
    if keras.saving.get_custom_objects().get(name) is not function:
        raise ValueError(
            "its function cannot be saved until it is registered: decorate it with "
            "@keras.saving.register_keras_serializable()."
        )
    return name


def function_from_name(name: str) -> Callable[..., Tensor]:
    function = keras.saving.get_registered_object(name)
    if function is None:
        raise ValueError(
            f"the function {name!r} is not registered; import its module first, or give it "
            f"in `custom_objects`."
        )
    return function
