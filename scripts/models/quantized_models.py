"""Puts the exported CNNs through onnxruntime's quantiser, and writes the products of a 4-bit chat model.

Usage: quantized_models.py FOLDER, after onnx_models.py has filled it
"""

import logging
import sys
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnxruntime.quantization import (
    CalibrationDataReader,
    QuantFormat,
    QuantType,
    quantize_dynamic,
    quantize_static,
)

from pictures import pictures

# The width and the inner width of SmolLM2-135M, and as many products as make its size.
WIDTH, INNER_WIDTH, PRODUCTS = 576, 1536, 120
BLOCK = 32


class Samples(CalibrationDataReader):
    def __init__(self) -> None:
        self.images = iter(pictures(2, 224, seed=2).transpose(0, 3, 1, 2) / 64 - 2)

    def get_next(self) -> dict[str, np.ndarray] | None:
        image = next(self.images, None)
        return None if image is None else {"image": np.ascontiguousarray(image[None], np.float32)}


def quantize_cnns(folder: Path) -> None:
    # With unsigned activations, onnxruntime fuses every layer on x86 too. With its default, it does not.
    for name in ["resnet50", "mobilenet_v2"]:
        quantize_static(
            folder / f"{name}.onnx", folder / f"{name}_qdq.onnx", Samples(), activation_type=QuantType.QUInt8
        )
    source = folder / "mobilenet_v2.onnx"
    quantize_static(source, folder / "mobilenet_v2_default.onnx", Samples())
    quantize_static(
        source,
        folder / "mobilenet_v2_operators.onnx",
        Samples(),
        quant_format=QuantFormat.QOperator,
        activation_type=QuantType.QUInt8,
        per_channel=True,
    )
    quantize_dynamic(source, folder / "mobilenet_v2_dynamic.onnx", weight_type=QuantType.QUInt8)


def chat_products(accuracy_level: int) -> onnx.ModelProto:
    """A chain of seeded 4-bit products, whose scales keep the values at about their size."""
    random = np.random.default_rng(0)
    nodes, constants = [], []
    for number in range(PRODUCTS):
        depth, columns = (INNER_WIDTH, WIDTH) if number % 2 else (WIDTH, INNER_WIDTH)
        codes = random.integers(0, 256, (columns, depth // BLOCK, BLOCK // 2), np.uint8)
        scales = random.normal(0, 0.215 / depth**0.5, (columns, depth // BLOCK)).astype(np.float32)
        constants += [
            numpy_helper.from_array(codes, f"w{number}"),
            numpy_helper.from_array(scales, f"s{number}"),
        ]
        inputs = [f"x{number}", f"w{number}", f"s{number}"]
        nodes.append(
            helper.make_node(
                "MatMulNBits",
                inputs,
                [f"x{number + 1}"],
                domain="com.microsoft",
                K=depth,
                N=columns,
                bits=4,
                block_size=BLOCK,
                accuracy_level=accuracy_level,
            )
        )
    first, last = (
        helper.make_tensor_value_info(f"x{at}", onnx.TensorProto.FLOAT, ["rows", WIDTH])
        for at in (0, PRODUCTS)
    )
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    graph = helper.make_graph(nodes, "products", [first], [last], constants)
    return helper.make_model(graph, opset_imports=opsets, ir_version=10)


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    output = Path(sys.argv[1])
    quantize_cnns(output)
    onnx.save(chat_products(4), output / "products_q4_int8.onnx")
    onnx.save(chat_products(0), output / "products_q4_float.onnx")
