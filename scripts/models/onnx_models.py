"""Exports some of torchvision's CNNs and timm's ResNet-50, and fetches MiniLM and Whisper's encoder.

Usage: onnx_models.py FOLDER
"""

import json
import shutil
import sys
from pathlib import Path

import onnx
import timm
import torch
from huggingface_hub import hf_hub_download
from timm.data import ImageNetInfo
from torch import nn
from torchvision import models

from pictures import pictures

MINILM_FILES = {
    "onnx/model.onnx": "minilm.onnx",
    "onnx/model_quantized.onnx": "minilm_q8.onnx",
    "tokenizer.json": "minilm_tokenizer.json",
    "tokenizer_config.json": "minilm_tokenizer_config.json",
}
WHISPER_FILES = {
    "onnx/encoder_model.onnx": "whisper_encoder.onnx",
    "onnx/encoder_model_quantized.onnx": "whisper_encoder_q8.onnx",
}


class ViewAlexNet(models.AlexNet):
    """AlexNet as torchvision first wrote it, which puts int64 shape arithmetic in the graph."""

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = self.features(x)
        return self.classifier(x.view(x.size(0), 9216))


class Detector(nn.Module):
    """SSDLite up to the suppression of overlaps: each anchor's box offsets, and then its class scores."""

    def __init__(self) -> None:
        super().__init__()
        self.ssd = models.detection.ssdlite320_mobilenet_v3_large(weights_backbone=None)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        heads = self.ssd.head(list(self.ssd.backbone(x).values()))
        return torch.cat([heads["bbox_regression"], heads["cls_logits"].softmax(-1)], -1)


def sample(count: int, side: int) -> torch.Tensor:
    return torch.from_numpy(pictures(count, side, seed=2)).permute(0, 3, 1, 2).contiguous() / 64 - 2


def enliven(model: nn.Module, side: int) -> nn.Module:
    """Seeds weights that keep the signal alive."""
    for layer in model.modules():
        if isinstance(layer, nn.Conv2d | nn.Linear):
            nn.init.kaiming_normal_(layer.weight)
        elif isinstance(layer, nn.BatchNorm2d):
            layer.momentum = 1.0
            nn.init.uniform_(layer.weight, 0.5, 1)
            nn.init.normal_(layer.bias, 0.5, 0.3)
    model.train()(sample(4, side))
    return model


def calibrate(model: nn.Module, side: int) -> nn.Module:
    """Seeds a classifier's weights, and scales its logits to a spread of 2."""
    enliven(model, side)
    head = [layer for layer in model.modules() if isinstance(layer, nn.Linear)][-1]
    head.bias.zero_()
    logits = model.eval()(sample(4, side))
    scale = 2 / logits.std(dim=0).mean()
    head.weight.mul_(scale)
    head.bias.copy_(-logits.mean(dim=0) * scale)
    return model


def export(model: nn.Module, side: int, file: Path) -> None:
    torch.onnx.export(
        model.eval(),
        (sample(1, side),),
        str(file),
        input_names=["image"],
        output_names=["logits"],
        dynamic_axes={"image": {0: "batch"}, "logits": {0: "batch"}},
        opset_version=17,
        dynamo=False,
    )


def export_seeded(folder: Path) -> None:
    torch.manual_seed(1)
    export(calibrate(ViewAlexNet(), 224), 224, folder / "alexnet.onnx")
    export(calibrate(models.resnet50(), 224), 224, folder / "resnet50.onnx")
    export(calibrate(models.mobilenet_v2(), 224), 224, folder / "mobilenet_v2.onnx")
    inception = models.inception_v3(aux_logits=False, init_weights=False)
    export(calibrate(inception, 299), 299, folder / "inception_v3.onnx")
    export(enliven(Detector(), 320), 320, folder / "ssdlite.onnx")
    export(enliven(models.efficientnet_b0(), 224), 224, folder / "efficientnet_b0.onnx")
    export(calibrate(models.regnet_y_400mf(), 224), 224, folder / "regnet_y_400mf.onnx")
    # Its output has 201 MB.
    export(nn.Upsample(scale_factor=16), 256, folder / "upsample.onnx")

    found = {node.op_type for node in onnx.load(folder / "alexnet.onnx").graph.node}
    if missing := {"Shape", "Gather", "Unsqueeze", "Concat", "Reshape"} - found:
        sys.exit(f"AlexNet was exported without {sorted(missing)}")


def fetch_trained(folder: Path) -> None:
    export(timm.create_model("resnet50.a1_in1k", pretrained=True), 224, folder / "timm_resnet50.onnx")
    classes = ImageNetInfo()
    labels = [classes.index_to_description(index) for index in range(1000)]
    (folder / "imagenet_labels.json").write_text(json.dumps(labels))
    for source, target in MINILM_FILES.items():
        shutil.copyfile(hf_hub_download("Xenova/all-MiniLM-L6-v2", source), folder / target)
    for source, target in WHISPER_FILES.items():
        shutil.copyfile(hf_hub_download("Xenova/whisper-tiny", source), folder / target)


if __name__ == "__main__":
    output = Path(sys.argv[1])
    output.mkdir(parents=True, exist_ok=True)
    with torch.no_grad():
        export_seeded(output)
        fetch_trained(output)
