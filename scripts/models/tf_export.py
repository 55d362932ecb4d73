"""Saves a SavedModel together with cases.json: inputs for its signatures, and TensorFlow's answers."""

import json
import math
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.core.protobuf import saved_model_pb2

Feeds = dict[str, Any]
# A signature's name, and its inputs by key.
Call = tuple[str, Feeds]


def floats(*shape: int, seed: int = 0, low: float = -2, high: float = 2) -> np.ndarray:
    return np.random.default_rng([seed, *shape]).uniform(low, high, shape).astype(np.float32)


def spec(shape: list[int | None], dtype: tf.DType = tf.float32) -> tf.TensorSpec:
    return tf.TensorSpec(shape, dtype)


def signature(function: Callable[..., Any], **inputs: tf.TensorSpec) -> tf.types.experimental.Callable:
    specs = [tf.TensorSpec(given.shape, given.dtype, name) for name, given in inputs.items()]
    return tf.function(function, input_signature=specs, autograph=False).get_concrete_function()


def save_module(folder: Path, signatures: dict[str, Any], calls: list[Call], **tracked: object) -> None:
    module = tf.Module()
    for name, value in tracked.items():
        setattr(module, name, value)
    shutil.rmtree(folder, ignore_errors=True)
    tf.saved_model.save(module, str(folder), signatures)
    record(folder, calls)


def record(folder: Path, calls: list[Call]) -> None:
    """Makes the calls in order, on one fresh load of the saved files."""
    loaded = tf.saved_model.load(str(folder))
    answers = []
    for name, feeds in calls:
        outputs = loaded.signatures[name](**{key: tf.constant(value) for key, value in feeds.items()})
        answers.append({key: value.numpy() for key, value in outputs.items()})
    write_cases(folder, calls, answers)


def write_cases(folder: Path, calls: list[Call], answers: list[Feeds]) -> None:
    cases = [
        json.dumps({"signature": name, "inputs": encode_all(feeds), "outputs": encode_all(outputs)})
        for (name, feeds), outputs in zip(calls, answers, strict=True)
    ]
    for python_only in ("fingerprint.pb", "keras_metadata.pb"):
        (folder / python_only).unlink(missing_ok=True)
    (folder / "cases.json").write_text("[\n" + ",\n".join(cases) + "\n]\n")


def read_proto(folder: Path) -> saved_model_pb2.SavedModel:
    return saved_model_pb2.SavedModel.FromString((folder / "saved_model.pb").read_bytes())


def encode_all(tensors: Feeds) -> dict[str, Any]:
    return {key: encode(tensors[key]) for key in sorted(tensors)}


def encode(value: object) -> dict[str, Any]:
    """What a JSON number cannot hold goes as text; bytes as Latin-1, complex numbers as pairs."""
    tensor = tf.constant(value)
    array = np.asarray(tensor.numpy(), object if tensor.dtype == tf.string else None)
    flat = array.reshape(-1)
    values: list[Any]
    if tensor.dtype == tf.string:
        values = [item.decode("latin-1") for item in flat]
    elif tensor.dtype == tf.int64:
        values = [str(item) for item in flat]
    elif tensor.dtype.is_complex:
        values = [encode_float(part) for part in flat.view(flat.real.dtype)]
    elif tensor.dtype.is_floating:
        values = [encode_float(item) for item in flat.astype(np.promote_types(flat.dtype, np.float32))]
    else:
        values = [int(item) for item in flat]
    return {"dtype": tensor.dtype.name, "shape": list(array.shape), "values": values}


def encode_float(value: np.floating) -> float | str:
    return float(str(value)) if math.isfinite(value) else json.dumps(float(value))
