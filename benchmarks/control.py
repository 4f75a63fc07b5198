"""Compares the controller with numpy's OpenBLAS on one core, and the loop with pyRTC's running pipeline.

scripts/peers control
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

os.environ.update(OPENBLAS_NUM_THREADS="1", PYRTC_LOG_LEVEL="ERROR")
for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
    os.environ.pop(name, None)

import numpy as np  # noqa: E402
from pyrtc.calibration import save_calibration  # noqa: E402
from pyrtc.manager import RTCManager  # noqa: E402
from pyrtc.streams import clear_shms  # noqa: E402

import strehl  # noqa: E402

SIZES = [(241, 416), (1300, 2600), (977, 3331), (1200, 9600), (15000, 10048)]
ROUNDS = 9
# Long enough for the last cache to settle on one matrix.
TURN_S = 0.25
RNG = np.random.default_rng(0)


def median_us(call: Callable[[], object]) -> float:
    """The median time of the later half of a turn's calls."""
    times, end = [time.perf_counter()], time.perf_counter() + TURN_S
    while times[-1] < end or len(times) < 7:
        call()
        times.append(time.perf_counter())
    return 1e6 * float(np.median(np.diff(times[len(times) // 2 :])))


def bare_product(commands: int, slopes: int) -> tuple[Any, Any, Callable[[], object]]:
    matrix, vector = RNG.standard_normal((commands, slopes), np.float32), RNG.standard_normal(slopes, np.float32)
    product = np.empty(commands, np.float32)
    return matrix, vector, lambda: np.matmul(matrix, vector, out=product)


def compare_steps(commands: int, slopes: int) -> None:
    matrix, vector, peer = bare_product(commands, slopes)
    single, half = (strehl.Controller(matrix, precision=precision) for precision in ("f32", "f16"))
    exact = -0.4 * np.array([row @ vector.astype(float) for row in matrix])
    error = np.linalg.norm(half.step(vector) - exact) / np.linalg.norm(exact)
    calls = [peer, lambda: single.step(vector), lambda: half.step(vector)]
    times = np.array([[median_us(call) for call in calls] for _ in range(ROUNDS)])
    theirs, ours, halved = np.median(times, axis=0)
    _, ratio, halved_ratio = np.median(times[:, :1] / times, axis=0)
    cells = f"{theirs:.1f} | {ours:.1f} | {ratio:.2f} | {halved:.1f} | {halved_ratio:.2f} | {error:.0e}"
    print(f"| {commands}×{slopes} | {cells} |")


def program(*arguments: str) -> Any:
    command = [sys.executable, "-m", "strehl", *arguments, "--json"]
    return json.loads(subprocess.run(command, check=True, capture_output=True).stdout)


def report(name: str, summary: Any, peer: str, peer_us: float) -> None:
    latency = summary["latency_us"]
    times = " | ".join(f"{latency[key]:.1f}" for key in ("median", "p99", "max"))
    ratio = f"{peer}: {peer_us:.0f} | {peer_us / latency['median']:.1f}"
    print(f"| {name} | {summary['rate_hz']:.0f} | {summary['dropped']} | {times} | {ratio} |")


def pyrtc_us(folder: Path, actuators: int) -> float:
    """The median time from a frame's publishing to its command's, with 40×40 lenslets of 6 px, on threads."""
    interaction = folder / "interaction.npy"
    save_calibration(interaction, RNG.standard_normal((3200, actuators), np.float32), "interaction_matrix")
    streams = {name: f"peer{os.getpid()}_{name}" for name in ("wfs_raw", "wfs", "signal", "signal_2d", "wfc", "wfc_2d")}

    def part(kind: str, work: str, reads: str, writes: list[str], **keys: object) -> dict[str, object]:
        links = {"input_streams": {reads: streams[reads]}, "output_streams": {name: streams[name] for name in writes}}
        return {"name": kind, "class_name": kind, "functions": [work], **links, **keys}

    grid = {"sub_ap_spacing": 6, "sub_ap_offset_x": 0, "sub_ap_offset_y": 0}
    camera = {"width": 240, "height": 240, "frame_rate_hz": 50.0, "num_modes": actuators}
    config = {
        "wfs": part("SyntheticSHWFS", "expose", "wfc", ["wfs_raw", "wfs"], **camera, **grid),
        "slopes": part(
            "SlopesProcess",
            "compute_signal",
            "wfs",
            ["signal", "signal_2d"],
            type="SHWFS",
            signal_type="slopes",
            **grid,
        ),
        "loop": part("Loop", "standard_integrator", "signal", ["wfc"], gain=0.4, im_file=str(interaction)),
        "wfc": part(
            "SyntheticWFC", "send_to_hardware", "wfc", ["wfc", "wfc_2d"], num_actuators=actuators, num_modes=actuators
        ),
    }
    (folder / "pyrtc.yaml").write_text(json.dumps(config))
    manager = RTCManager.from_config_file(folder / "pyrtc.yaml", mode="soft")
    try:
        manager.start()
        time.sleep(2)
        found = manager.latency(
            stream_path=[streams[name] for name in ("wfs", "signal", "wfc")], samples=300, timeout_seconds=120
        )
    finally:
        manager.close()
        clear_shms(list(streams.values()))
    return 1e6 * float(found["total"]["statistics"]["p50_seconds"])


def compare_loops() -> None:
    print("\n| Loop | Hz | Dropped | Median, µs | p99 | Longest | Peer, µs | Peer ÷ ours |\n" + "| --- " * 8 + "|")
    peer = bare_product(1300, 2600)[2]
    for _ in range(3):
        report("sphere", program("loop", "run", "--preset", "sphere", "--port", "0"), "OpenBLAS", median_us(peer))
    with tempfile.TemporaryDirectory() as name:
        whole_grid = Path(name, "loop.toml")
        whole_grid.write_text(
            program("loop", "preset", "sphere")["text"].replace("apertures = 1300", "apertures = 1600")
        )
        report(
            "40×40, 1300×3200",
            program("loop", "run", str(whole_grid), "--port", "0"),
            "pyRTC",
            pyrtc_us(Path(name), 1300),
        )


def main() -> None:
    strehl.set_threads(1)
    print("| Matrix | OpenBLAS, µs | f32, µs | Speed | 16 bits, µs | Speed | Error |\n" + "| --- " * 7 + "|")
    for size in SIZES:
        compare_steps(*size)
    compare_loops()


if __name__ == "__main__":
    main()
