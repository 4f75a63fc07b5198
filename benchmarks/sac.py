"""Times the SA-C examples against Halide and OpenCV, on one core, at 2048×2048."""

import argparse
import statistics
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import halide as hl
import numpy as np

import strehl

EXAMPLES = Path(__file__).parent.parent / "examples" / "sac"
IMAGE = np.random.default_rng(0).integers(0, 256, (2048, 2048), dtype=np.uint8)
Job = Callable[[], Any]


def halide_prewitt() -> Job:
    x, y, pixels, edges = hl.Var(), hl.Var(), hl.Buffer(IMAGE), hl.Func()

    def at(row: int, column: int) -> Any:
        return hl.i16(pixels[x + column, y + row])

    gx = hl.i32(at(0, 2) + at(1, 2) + at(2, 2) - at(0, 0) - at(1, 0) - at(2, 0))
    gy = hl.i32(at(2, 0) + at(2, 1) + at(2, 2) - at(0, 0) - at(0, 1) - at(0, 2))
    edges[x, y] = hl.u8(hl.min(hl.i32(hl.sqrt(hl.f32(gx * gx + gy * gy))), 255))
    edges.vectorize(x, 64)
    result = np.empty((2046, 2046), np.uint8)
    buffer = hl.Buffer(result)
    return lambda: (edges.realize(buffer), result)[1]


def opencv_jobs() -> dict[str, Job]:
    across = np.array([[-1, 0, 1]] * 3, np.float32)
    square, plus = np.ones((3, 3), np.uint8), cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))

    def length() -> Any:
        return cv2.magnitude(cv2.filter2D(IMAGE, cv2.CV_32F, across), cv2.filter2D(IMAGE, cv2.CV_32F, across.T))

    return {
        "prewitt": lambda: cv2.convertScaleAbs(length()),
        "prewitt_threshold": lambda: cv2.compare(length(), 201.0, cv2.CMP_GE),
        "dilate_chain": lambda: cv2.dilate(cv2.dilate(cv2.dilate(cv2.dilate(IMAGE, square), plus), square), plus),
        "gaussian5": lambda: cv2.GaussianBlur(IMAGE, (5, 5), 0),
        "median3": lambda: cv2.medianBlur(IMAGE, 3),
        "histogram": lambda: cv2.calcHist([IMAGE], [0], None, [256], [0, 256]),
    }


def medians_ms(jobs: dict[str, Job], repeats: int) -> dict[str, float]:
    """The jobs take turns, so that changes of load fall on all. Each turn starts with an untimed run."""
    times: dict[str, list[float]] = {name: [] for name in jobs}
    for _ in range(repeats):
        for name, job in jobs.items():
            job()
            start = time.perf_counter()
            job()
            times[name].append(time.perf_counter() - start)
    return {name: 1e3 * statistics.median(own) for name, own in times.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=21)
    repeats = parser.parse_args().repeats
    strehl.set_threads(1)
    cv2.setNumThreads(1)
    peers = {"OpenCV": opencv_jobs(), "Halide": {"prewitt": halide_prewitt()}}
    assert np.array_equal(peers["Halide"]["prewitt"](), strehl.sac.load(EXAMPLES / "prewitt.sc")(IMAGE))
    deep = IMAGE.astype(np.uint16) * 16
    inputs = dict.fromkeys([*peers["OpenCV"], "wavelet53"], IMAGE) | {"centroid": deep}
    for name, image in [*inputs.items(), ("probing", deep[:512, :1024].copy())]:
        jobs: dict[str, Job] = {"strehl": partial(strehl.sac.load(EXAMPLES / f"{name}.sc"), image)}
        others = {peer: own[name] for peer, own in peers.items() if name in own}
        cells = (f"{who} {ms:.2f} ms" for who, ms in medians_ms(jobs | others, repeats).items())
        print(f"{name:18}", ", ".join(cells), flush=True)


if __name__ == "__main__":
    main()
