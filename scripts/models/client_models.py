"""Writes the models that transformers.js is tried on and that the hub does not have as ONNX.

They are a chat model, in float32 and with 4-bit weights, a text classifier and an image classifier.

Usage: client_models.py FOLDER [NAME...]
Needs torch, transformers, onnx_ir and onnxruntime-genai, whose model builder makes the published chat models.
"""

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import onnx
import torch
from huggingface_hub import hf_hub_download
from transformers import AutoModelForImageClassification, AutoModelForSequenceClassification, AutoTokenizer

CHAT_FILES = {"int4": "model_q4.onnx", "fp32": "model.onnx"}
HEAD_SIZE = 64
VIT_SETTINGS = {"feature_extractor_type": "ViTFeatureExtractor", "size": {"height": 224, "width": 224}}


def fetch(name: str, extra_files: list[str], folder: Path) -> Path:
    """Copies a model's settings into the folder, and gives the place of its checkpoint."""
    # By name, since a mirror of the hub may not list a model's files.
    paths = [hf_hub_download(name, file) for file in ["config.json", "model.safetensors", *extra_files]]
    checkpoint = Path(paths[0]).parent
    (folder / "onnx").mkdir(parents=True, exist_ok=True)
    for settings in checkpoint.glob("*.json"):
        shutil.copyfile(settings, folder / settings.name)
    return checkpoint


def as_published(model: onnx.ModelProto) -> onnx.ModelProto:
    """transformers.js 4 needs the size of a head, and the onnxruntime of version 3 allows fewer inputs."""
    for value in [*model.graph.input, *model.graph.output]:
        for size in value.type.tensor_type.shape.dim:
            if size.dim_param == "kv_cache_dim":
                size.dim_value = HEAD_SIZE
    for node in model.graph.node:
        while node.input and not node.input[-1]:
            node.input.pop()
    return model


def chat(folder: Path) -> None:
    files = ["generation_config.json", "tokenizer.json", "tokenizer_config.json"]
    checkpoint = fetch("HuggingFaceTB/SmolLM2-135M-Instruct", files, folder)
    builder = [sys.executable, "-m", "onnxruntime_genai.models.builder", "--execution_provider", "cpu"]
    for precision, file in CHAT_FILES.items():
        with tempfile.TemporaryDirectory() as scratch:
            paths = ["--input", str(checkpoint), "--output", scratch, "--cache_dir", f"{scratch}/cache"]
            options = ["--precision", precision, "--extra_options", "hf_token=false"]
            subprocess.run([*builder, *paths, *options], check=True)
            # The builder puts the weights in a second file, which transformers.js would not look for.
            onnx.save(as_published(onnx.load(f"{scratch}/model.onnx")), folder / "onnx" / file)


def export(
    model: torch.nn.Module, inputs: dict[str, torch.Tensor], open_axes: dict[int, str], folder: Path
) -> None:
    torch.onnx.export(
        model.eval(),
        tuple(inputs.values()),
        str(folder / "onnx" / "model.onnx"),
        input_names=list(inputs),
        output_names=["logits"],
        dynamic_axes={name: open_axes for name in inputs},
        opset_version=17,
        dynamo=False,
    )


def sentiment(folder: Path) -> None:
    files = ["tokenizer_config.json", "vocab.txt"]
    checkpoint = fetch("distilbert/distilbert-base-uncased-finetuned-sst-2-english", files, folder)
    tokenizer = AutoTokenizer.from_pretrained(checkpoint)
    tokenizer.save_pretrained(folder)
    tokens = tokenizer(["Two texts", "that differ in their length"], padding=True, return_tensors="pt")
    inputs = {name: tokens[name] for name in ["input_ids", "attention_mask"]}
    export(
        AutoModelForSequenceClassification.from_pretrained(checkpoint),
        inputs,
        {0: "batch", 1: "steps"},
        folder,
    )


def vit(folder: Path) -> None:
    checkpoint = fetch("google/vit-base-patch16-224", ["preprocessor_config.json"], folder)
    model = AutoModelForImageClassification.from_pretrained(checkpoint)
    export(model, {"pixel_values": torch.zeros(1, 3, 224, 224)}, {0: "batch"}, folder)
    # The checkpoint's settings are older than what transformers.js reads.
    settings = folder / "preprocessor_config.json"
    settings.write_text(json.dumps(json.loads(settings.read_text()) | VIT_SETTINGS))


if __name__ == "__main__":
    writers = {writer.__name__: writer for writer in [chat, sentiment, vit]}
    for wanted in sys.argv[2:] or writers:
        writers[wanted](Path(sys.argv[1]) / wanted)
