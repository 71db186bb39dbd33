"""Reading a model's file, and opening an ONNX one to run on the calling thread."""

from pathlib import Path
from typing import Any

from sightmark_protocol import extras
from sightmark_protocol.errors import ModelError

_MAX_BYTES = 512 * 2**20


def read_model_file(path: Path) -> bytes:
    try:
        if path.stat().st_size > _MAX_BYTES:
            raise ModelError(f"{path}: larger than the limit of {_MAX_BYTES >> 20} MiB")
        return path.read_bytes()
    except OSError as error:
        raise ModelError(f"{path}: {error.strerror}") from None


def open_onnx(data: bytes, name: object) -> Any:
    """From bytes, so that it cannot name other files."""
    runtime = extras.need("onnx", "onnxruntime")
    runtime.disable_telemetry_events()
    options = runtime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 4
    try:
        return runtime.InferenceSession(data, options, providers=["CPUExecutionProvider"])
    except Exception as error:  # its errors share no narrower base
        raise ModelError.of(name, "not a usable ONNX model", error) from None
