"""The one way this package compiles its inner loops."""

from collections.abc import Callable
from typing import Any, TypeVar

import numba
from numba.extending import intrinsic

_Function = TypeVar("_Function", bound=Callable[..., Any])


def kernel(function: _Function) -> _Function:
    """Compile on first use and keep the result on disk. Kernels check no array bounds."""
    return numba.njit(cache=True, fastmath=True, nogil=True, error_model="numpy")(function)


@intrinsic  # type: ignore[untyped-decorator]
def count_bits(_: Any, bits: Any) -> Any:
    """Inside a kernel: how many bits of an unsigned integer are set."""
    return numba.int64(bits), lambda _, builder, __, values: builder.ctpop(values[0])
