"""Fetch the real models that some tests and benchmarks use: `python tools/fetch_models.py FOLDER`.

They are Meta's DINOv2, timm's ResNet-18 and two of Google's MediaPipe, all under Apache 2.0.
"""

import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file

from sightmark_server.learned import preparing
from sightmark_server.learned.graph import GraphWriter

_MEDIAPIPE = {
    "faces.tflite": "face_detection/face_detection_full_range_sparse.tflite",
    "near-faces.tflite": "face_detection/face_detection_short_range.tflite",
    "people.tflite": "selfie_segmentation/selfie_segmentation.tflite",
}


def from_mediapipe(folder: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        download = ["download", "-q", "--no-deps", "--only-binary=:all:", "--python-version=3.11"]
        subprocess.run(
            [sys.executable, "-m", "pip", *download, "-d", scratch, "mediapipe==0.10.14"],
            check=True,
        )
        with zipfile.ZipFile(next(Path(scratch).iterdir())) as wheel:
            for name, member in _MEDIAPIPE.items():
                (folder / name).write_bytes(wheel.read(f"mediapipe/modules/{member}"))


def resnet18() -> Any:
    weights = load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"))
    graph = GraphWriter(onnx)

    def layer(planes: str, conv: str, norm: str, stride: int = 1) -> str:
        kernel = weights[f"{conv}.weight"]
        out = graph.do(
            "Conv", planes, kernel, strides=[stride] * 2, pads=[kernel.shape[2] // 2] * 4
        )
        names = ("weight", "bias", "running_mean", "running_var")
        return graph.do("BatchNormalization", out, *(weights[f"{norm}.{name}"] for name in names))

    planes = graph.do("Relu", layer("picture", "conv1", "bn1", 2))
    planes = graph.do("MaxPool", planes, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for block in (f"layer{stage}.{part}" for stage in range(1, 5) for part in range(2)):
        stride = 2 if f"{block}.downsample.0.weight" in weights else 1
        inner = graph.do("Relu", layer(planes, f"{block}.conv1", f"{block}.bn1", stride))
        if stride > 1:
            planes = layer(planes, f"{block}.downsample.0", f"{block}.downsample.1", stride)
        planes = graph.do(
            "Relu", graph.do("Add", planes, layer(inner, f"{block}.conv2", f"{block}.bn2"))
        )
    pooled = graph.do("Flatten", graph.do("GlobalAveragePool", planes))
    logits = graph.do("Gemm", pooled, weights["fc.weight"], weights["fc.bias"], transB=1)
    return graph.model("resnet18", np.float32, [1, 3, 224, 224], {logits: [1, 1000]})


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    from_mediapipe(folder)
    onnx.save(resnet18(), folder / "resnet18.onnx")
    preparing.prepare(folder / "dinov2-small.onnx")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
