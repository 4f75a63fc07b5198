"""SA-C programs as functions of numpy arrays.

>>> from strehl import sac
>>> squares = sac.parse("uint16 main (uint8 A[:]) return (for a in A return (sum (a * a)));")
>>> int(squares([1, 2, 3]))
14
"""

import warnings
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from strehl._convert import PathLike
from strehl._native import SacProgram

Backend = Literal["cpu", "interpreter"]


class Program:
    """A program from :func:`load` or :func:`parse`. It is compiled at its first call, unless it is in the cache."""

    def __init__(self, path: PathLike, text: str | None, entry: str, backend: Backend, without: Sequence[str]) -> None:
        if backend not in ("cpu", "interpreter"):
            raise ValueError(f"the back end must be 'cpu' or 'interpreter', not {backend!r}")
        self._native = SacProgram(path, text, entry, backend == "interpreter", without)

    def __call__(self, *arguments: ArrayLike) -> Any:
        """The result, or a tuple if there are several. Fixed point travels as value × 2^F."""
        results = self.results(*arguments)
        return results[0] if len(results) == 1 else results

    def results(self, *arguments: ArrayLike) -> tuple[NDArray[Any], ...]:
        """Every result as an array. Those of over 64 bits hold Python's integers."""
        found: list[str] = []
        results = self._native.call([_argument(argument) for argument in arguments], found)
        for warning in found:
            warnings.warn(warning, stacklevel=3)
        return tuple(_result(*result) for result in results)


def load(path: PathLike, *, entry: str = "main", backend: Backend = "cpu", without: Sequence[str] = ()) -> Program:
    """The program in a file. ``without`` names passes to switch off. An error in it raises ``ValueError``."""
    return Program(path, None, entry, backend, without)


def parse(text: str, *, entry: str = "main", backend: Backend = "cpu", without: Sequence[str] = ()) -> Program:
    """As :func:`load`, from the program's text."""
    return Program("<string>", text, entry, backend, without)


def _argument(value: ArrayLike) -> tuple[str, int, Sequence[int], NDArray[np.uint8]] | str:
    if type(value) is int:
        return str(value)
    array = np.asarray(value)
    if array.dtype == object:
        signed = any(item < 0 for item in array.flat)
        data = b"".join(item.__index__().to_bytes(16, "little", signed=signed) for item in array.flat)
        return "i" if signed else "u", 16, array.shape, np.frombuffer(data, np.uint8)
    dtype = np.dtype(np.float32) if array.dtype == np.float16 else array.dtype.newbyteorder("<")
    return dtype.kind, dtype.itemsize, array.shape, np.ascontiguousarray(array, dtype).reshape(-1).view(np.uint8)


def _result(kind: str, size: int, shape: list[int], data: NDArray[np.uint8]) -> NDArray[Any]:
    if size == 16 and kind != "c":
        wide = [int.from_bytes(item.tobytes(), "little", signed=kind == "i") for item in data.reshape(-1, 16)]
        return np.array(wide, dtype=object).reshape(shape)
    return data.view(f"<{kind}{size}").reshape(shape)
