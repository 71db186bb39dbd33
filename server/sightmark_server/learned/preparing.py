"""From DINOv2's published weights to an int8 ONNX file. The graph is written out, so no torch."""

import json
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from sightmark_protocol import durable, extras
from sightmark_protocol.errors import ModelError
from sightmark_protocol.geometry import Array
from sightmark_server.learned.graph import GraphWriter
from sightmark_server.learned.model import MARK, Model

REPOSITORY = "facebook/dinov2-small"
_FILES = ("config.json", "model.safetensors")
_SIDE = 224
_MEAN, _SPREAD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def prepare(file: Path, folder: Path | None = None) -> None:
    """`folder` has a DINOv2 as the hub lays it out. Without one, the small model is fetched."""
    onnx, quantization = (extras.need("onnx", n) for n in ("onnx", "onnxruntime.quantization"))
    if not file.absolute().parent.is_dir():
        raise ModelError(f"{file}: there is no folder {file.parent}")
    config, weights = [folder / name for name in _FILES] if folder else _fetched()
    try:
        settings = json.loads(config.read_bytes())
        if settings.get("model_type") != "dinov2" or settings.get("use_swiglu_ffn"):
            raise ValueError("only its small, base and large forms can be used")
        whole = _Graph(onnx, _weights(weights), settings).model()
        onnx.checker.check_model(whole, full_check=True)
    except Exception as error:  # of three libraries
        raise ModelError.of(config.parent, "not a DINOv2 model", error) from None
    with tempfile.TemporaryDirectory() as scratch:
        small = Path(scratch, "int8.onnx")
        # Seven bits a weight, since x86 without VNNI overflows on eight.
        quantization.quantize_dynamic(
            whole, small, op_types_to_quantize=["MatMul"], per_channel=True, reduce_range=True
        )
        Model(data := small.read_bytes(), file)
    durable.replace_file(file, data, 0o644)


def _fetched() -> list[Path]:
    hub = extras.need("onnx", "huggingface_hub")
    try:
        return [Path(hub.hf_hub_download(REPOSITORY, name)) for name in _FILES]
    except OSError as error:
        what = "cannot be fetched; download it elsewhere and name its folder with --from"
        raise ModelError.of(REPOSITORY, what, error) from None


def _weights(path: Path) -> dict[str, Array]:
    held = extras.need("onnx", "safetensors.numpy").load_file(path)
    return {name.removeprefix("dinov2."): value.astype(np.float32) for name, value in held.items()}


class _Graph:
    """Its input is RGB bytes, rows first. Its output is the class token, then the patches'."""

    def __init__(self, onnx: Any, weights: Mapping[str, Array], settings: dict[str, Any]) -> None:
        self._onnx, self._weights, self._settings = onnx, weights, settings
        self._writer = GraphWriter(onnx)
        self._do = self._writer.do

    def model(self) -> Any:
        tokens = self._embedded(self._do("Cast", "picture", to=self._onnx.TensorProto.FLOAT))
        for layer in range(self._settings["num_hidden_layers"]):
            name = f"encoder.layer.{layer}"
            attended = self._attention(self._norm(tokens, f"{name}.norm1"), f"{name}.attention")
            tokens = self._added(tokens, attended, f"{name}.layer_scale1")
            hidden = self._linear(self._norm(tokens, f"{name}.norm2"), f"{name}.mlp.fc1")
            mixed = self._linear(self._do("Gelu", hidden), f"{name}.mlp.fc2")
            tokens = self._added(tokens, mixed, f"{name}.layer_scale2")
        shape = [None, self._settings["hidden_size"]]
        outputs = {self._norm(tokens, "layernorm"): shape}
        return self._writer.model(MARK, np.uint8, [_SIDE, _SIDE, 3], outputs)

    def _embedded(self, picture: str) -> str:
        patch, own = self._settings["patch_size"], self._part("embeddings")
        grid, width = _SIDE // patch, self._settings["hidden_size"]
        centred = self._do("Sub", picture, 255 * np.array(_MEAN, np.float32))
        scaled = self._do("Div", centred, 255 * np.array(_SPREAD, np.float32))
        planes = self._do("Unsqueeze", self._do("Transpose", scaled, perm=[2, 0, 1]), np.array([0]))
        kernel = (own[f"patch_embeddings.projection.{name}"] for name in ("weight", "bias"))
        patches = self._do("Conv", planes, *kernel, strides=[patch, patch])
        rows = self._do("Transpose", self._do("Reshape", patches, np.array([width, -1])))
        first, *rest = own["position_embeddings"][0]
        trained = np.reshape(rest, (round(len(rest) ** 0.5),) * 2 + (width,)).transpose(2, 0, 1)
        places = [cv2.resize(each, (grid, grid), interpolation=cv2.INTER_CUBIC) for each in trained]
        placed = self._do("Add", rows, np.reshape(places, (width, -1)).T)
        return self._do("Concat", own["cls_token"][0] + first, placed, axis=0)

    def _attention(self, tokens: str, name: str) -> str:
        width, heads = self._settings["hidden_size"], self._settings["num_attention_heads"]

        def part(which: str, order: list[int], gain: float = 1.0) -> str:
            rows = self._linear(tokens, f"{name}.attention.{which}", gain)
            split = self._do("Reshape", rows, np.array([-1, heads, width // heads]))
            return self._do("Transpose", split, perm=order)

        query = part("query", [1, 0, 2], (width // heads) ** -0.5)
        shares = self._do("Softmax", self._do("MatMul", query, part("key", [1, 2, 0])))
        mixed = self._do("MatMul", shares, part("value", [1, 0, 2]))
        rows = self._do(
            "Reshape", self._do("Transpose", mixed, perm=[1, 0, 2]), np.array([-1, width])
        )
        return self._linear(rows, f"{name}.output.dense")

    def _linear(self, rows: str, name: str, gain: float = 1.0) -> str:
        own = self._part(name)
        return self._do("Add", self._do("MatMul", rows, gain * own["weight"].T), gain * own["bias"])

    def _norm(self, rows: str, name: str) -> str:
        own, epsilon = self._part(name), self._settings["layer_norm_eps"]
        return self._do("LayerNormalization", rows, own["weight"], own["bias"], epsilon=epsilon)

    def _added(self, rows: str, change: str, name: str) -> str:
        return self._do("Add", rows, self._do("Mul", change, self._part(name)["lambda1"]))

    def _part(self, name: str) -> dict[str, Array]:
        own = {key: value for key, value in self._weights.items() if key.startswith(f"{name}.")}
        return {key[len(name) + 1 :]: value for key, value in own.items()}
