"""An ONNX graph, written node by node, and its 8-bit matrix product."""

import shutil
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, NDArray
from onnx import TensorProto, helper, numpy_helper

MICROSOFT = "com.microsoft"  # the domain of ONNX Runtime's own operators
# AVX2 adds each two neighbouring products in 16 bits, and clips the sum. Within this none can be clipped, so every
# processor gives the same integers.
MAX_PAIR_OF_WEIGHTS = 128

_ZERO = np.uint8(128)
_TINY = np.float32(1e-12)

Floats = NDArray[np.float32]


class Nodes:
    """A value in the graph is known by its name, which is what each method returns."""

    def __init__(self) -> None:
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []

    def __call__(self, kind: str, *inputs: str | ArrayLike, **attributes: Any) -> str:
        names = [one if isinstance(one, str) else self._constant(one) for one in inputs]
        self._nodes.append(helper.make_node(kind, names, [f"{kind}{len(self._nodes)}"], **attributes))
        return str(self._nodes[-1].output[0])

    def thirds(self, value: str) -> list[str]:
        """Along its last axis."""
        names = [f"{value}/{third}" for third in range(3)]
        self._nodes.append(helper.make_node("Split", [value], names, axis=-1, num_outputs=3))
        return names

    def product(self, rows: str, weight: Floats) -> str:
        """`weight` has a row of even length for each output.

        Each of `rows` is rounded on a scale of its own, so that its result does not depend on the rows beside it.
        """
        steps = self("Div", self("Add", self("ReduceMax", self("Abs", rows), [1], keepdims=0), _TINY), np.float32(127))
        rounded = self("QuantizeLinear", rows, steps, self("Expand", _ZERO, self("Shape", steps)), axis=0)
        reach = np.maximum(abs(weight).max(axis=1), abs(weight[:, ::2] + weight[:, 1::2]).max(axis=1))
        scales = np.maximum(reach, _TINY) / np.float32(MAX_PAIR_OF_WEIGHTS - 1)  # rounding may add one to a pair
        whole = np.rint(weight.T / scales).astype(np.int8)
        sums = self("MatMulIntegerToFloat", rounded, whole, np.float32(1), scales, _ZERO, domain=MICROSOFT)
        return self("Mul", sums, self("Unsqueeze", steps, [1]))

    def save(self, file: Path, inputs: Mapping[str, tuple[int, Sequence[str]]], outputs: Mapping[str, str]) -> None:
        """Each input has a type and the names of its axes. The weights go beside the file."""
        graph = helper.make_graph(
            [*self._nodes, *(helper.make_node("Identity", [value], [name]) for name, value in outputs.items())],
            file.stem,
            [helper.make_tensor_value_info(name, *shape) for name, shape in inputs.items()],
            [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs],
            self._constants,
        )
        sets = [helper.make_opsetid("", 20), helper.make_opsetid(MICROSOFT, 1)]
        model = helper.make_model(graph, opset_imports=sets, ir_version=10)
        weights = f"{uuid.uuid4().hex}.weights"  # onnx refuses a name that the working folder has
        onnx.save(model, file, save_as_external_data=True, location=weights)
        shutil.copymode(file, file.with_name(weights))

    def _constant(self, value: ArrayLike) -> str:
        self._constants.append(numpy_helper.from_array(np.asarray(value), f"constant{len(self._constants)}"))
        return str(self._constants[-1].name)
