"""The controls of a running loop."""

import json
import os
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from strehl._convert import PathLike, to_json
from strehl._native import DEFAULT_PORT, call_loop


@dataclass(frozen=True)
class LoopView:
    """What a loop saw and did between two frames."""

    status: dict[str, Any]
    frames: list[NDArray[np.float32]]
    """Each camera's last frame, corrected, and thinned to at most 512 pixels a side."""
    slopes: NDArray[np.float32]
    """Less their reference: by sensor, every x and then every y."""
    commands: NDArray[np.float32]
    """Less the flat, in each mirror's unit."""


@dataclass(frozen=True)
class Loop:
    """The loop that ``strehl loop run`` runs on this machine, found by its live page's port.

    Each call but :meth:`view` returns the loop's status, with the keys of ``strehl loop status --json``.
    """

    port: int = DEFAULT_PORT

    def status(self) -> dict[str, Any]:
        """Its state, counts and latency."""
        return self._call("status")

    def view(self) -> LoopView:
        """Its last frames, slopes and commands."""
        view = self._call("view")
        frames = [np.array(frame["values"], np.float32).reshape(-1, frame["width"]) for frame in view["frames"]]
        return LoopView(view["status"], frames, *(np.array(view[name], np.float32) for name in ("slopes", "commands")))

    def open_loop(self) -> dict[str, Any]:
        """Stop correcting, and ramp the mirrors flat."""
        return self._call("set", closed=False)

    def close_loop(self) -> dict[str, Any]:
        """Start correcting."""
        return self._call("set", closed=True)

    def stop(self) -> dict[str, Any]:
        """Ramp the mirrors flat, and end the run."""
        return self._call("set", stop=True)

    def set(
        self,
        *,
        gain: float | None = None,
        leak: float | None = None,
        reference: ArrayLike | PathLike | None = None,
        matrix: ArrayLike | PathLike | None = None,
        modal_gains: ArrayLike | PathLike | None = None,
    ) -> dict[str, Any]:
        """Change these between the same two frames, with none dropped. Arrays mean what they do in the loop file."""
        with tempfile.TemporaryDirectory() as folder:
            given = {"reference": reference, "matrix": matrix, "modal_gains": modal_gains}
            paths = {name: _path_of(array, Path(folder, name)) for name, array in given.items() if array is not None}
            return self._call("set", gain=gain, leak=leak, **paths)

    def _call(self, name: str, /, **settings: object) -> dict[str, Any]:
        answer: dict[str, Any] = json.loads(call_loop(self.port, name, to_json(settings)))
        return answer


def _path_of(array: ArrayLike | PathLike, scratch: Path) -> str:
    if isinstance(array, str | os.PathLike):
        return os.path.abspath(array)
    np.save(scratch, np.asarray(array, np.float32))
    return f"{scratch}.npy"
