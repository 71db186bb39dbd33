"""The one way this package compiles its inner loops."""

from collections.abc import Callable
from typing import Any, TypeVar

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys
from numba.extending import intrinsic

_Function = TypeVar("_Function", bound=Callable[..., Any])


class _QuickCache(FunctionCache):  # type: ignore[misc]
    """numba would first import all that it needs to compile, scipy included, which takes as long
    as the rest of a start. To run compiled code, its allocator is enough."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh = lambda: rtsys.initialize(context)  # numba holds its lock meanwhile
        try:
            return super().load_overload(signature, context)
        finally:
            del context.refresh


def kernel(function: _Function) -> _Function:
    """Compile on first use and keep the result on disk. Kernels check no array bounds."""
    compiled = numba.njit(cache=True, fastmath=True, nogil=True, error_model="numpy")(function)
    compiled._cache = _QuickCache(function)
    return compiled


@intrinsic  # type: ignore[untyped-decorator]
def count_bits(_: Any, bits: Any) -> Any:
    """Inside a kernel: how many bits of an unsigned integer are set."""
    return numba.int64(bits), lambda _, builder, __, values: builder.ctpop(values[0])


@kernel
def lowest_bit(bits: np.uint64) -> int:
    """The place of the lowest one that is set."""
    return count_bits(~bits & (bits - np.uint64(1)))


@intrinsic  # type: ignore[untyped-decorator]
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Inside a kernel: start loading an element into the cache. Any index is harmless."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> None:
        data = context.make_array(array)(context, builder, values[0]).data
        address = builder.bitcast(builder.gep(data, [values[1]]), cgutils.voidptr_t)
        options = [cgutils.int32_t(value) for value in (0, 2, 1)]  # read, second level, data
        kind = ir.FunctionType(ir.VoidType(), [address.type, *[cgutils.int32_t] * 3])
        function = builder.module.declare_intrinsic("llvm.prefetch", [address.type], kind)
        builder.call(function, [address, *options])

    return numba.void(array, index), generate
