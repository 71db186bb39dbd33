"""Writing an ONNX graph one operator at a time."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from sightmark_protocol.geometry import Array


class GraphWriter:
    """The one input is called "picture"."""

    def __init__(self, onnx: Any) -> None:
        self._onnx = onnx
        self._nodes: list[Any] = []
        self._constants: list[Any] = []

    def do(self, operator: str, *inputs: str | Array, **attributes: Any) -> str:
        """Returns the name of its result."""
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        result = f"value{len(self._nodes)}"
        self._nodes.append(self._onnx.helper.make_node(operator, names, [result], **attributes))
        return result

    def model(
        self,
        name: str,
        dtype: type,
        shape: Sequence[int],
        outputs: Mapping[str, Sequence[int | None]],
    ) -> Any:
        helper = self._onnx.helper

        def declared(value: str, dtype: type, shape: Sequence[int | None]) -> Any:
            kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
            return helper.make_tensor_value_info(value, kind, shape)

        results = [declared(value, np.float32, shape) for value, shape in outputs.items()]
        inputs = [declared("picture", dtype, shape)]
        graph = helper.make_graph(self._nodes, name, inputs, results, self._constants)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=9)

    def _constant(self, values: Array) -> str:
        name = f"constant{len(self._constants)}"
        self._constants.append(self._onnx.numpy_helper.from_array(values, name))
        return name
