"""Exports Keras's ResNet50, MobileNetV2 and EfficientNetB0 with seeded weights. Usage: tf_cnns.py FOLDER"""

import shutil
import sys
from collections.abc import Callable
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

from pictures import pictures
from tf_export import record

CNNS: dict[str, Callable[..., keras.Model]] = {
    "resnet50": keras.applications.ResNet50,
    "mobilenet_v2": keras.applications.MobileNetV2,
    "efficientnet_b0": keras.applications.EfficientNetB0,
}


def calibrate(model: keras.Model) -> None:
    """Gives each batch norm the statistics of real activations, without which the signal fades."""
    random = np.random.default_rng(1)
    for layer in model.layers:
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.momentum = 0.0
            layer.gamma.assign(random.uniform(0.5, 1, layer.gamma.shape))
            layer.beta.assign(random.normal(0.5, 0.3, layer.beta.shape))
    batch = pictures(4, 224, seed=2)
    model(batch, training=True)
    head = model.layers[-1]
    logits = model(batch).numpy()
    # Centred, so that the top class depends on the picture.
    scale = 2 / logits.std(axis=0).mean()
    head.kernel.assign(head.kernel * scale)
    head.bias.assign(-logits.mean(axis=0) * scale)


def export(folder: Path, build: Callable[..., keras.Model]) -> None:
    keras.backend.clear_session()
    keras.utils.set_random_seed(1)
    # Logits: probabilities over 1,000 classes would nearly all be within any tolerance of zero.
    model = build(weights=None, classifier_activation=None)
    calibrate(model)
    shutil.rmtree(folder, ignore_errors=True)
    model.export(
        str(folder), verbose=False, input_signature=[tf.TensorSpec([None, 224, 224, 3], name="image")]
    )
    record(folder, [("serving_default", {"image": pictures(count, 224, seed=3 + count)}) for count in (1, 2)])


if __name__ == "__main__":
    for name, builder in CNNS.items():
        export(Path(sys.argv[1]) / name, builder)
