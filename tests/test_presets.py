"""The simulated telescope, in one process and in two, and the sizing."""

import re
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from astropy.io import fits
from lab import free_port

import strehl


def test_the_demo_raises_the_strehl_ratio_threefold_to_over_seven_tenths(lab):
    summary = lab.run("loop run --preset demo --frames 600 --port 0")
    assert summary["frames"] == 600
    assert summary["strehl_closed"] > max(0.7, 3 * summary["strehl_open"])


@pytest.mark.parametrize(
    ("name", "matrix"), [("sphere", [1300, 2600]), ("aof", [1200, 9600]), ("pyramid", [1300, 10048])]
)
def test_a_timing_preset_has_its_size_and_stays_closed(lab, name, matrix):
    summary = lab.run(f"loop run --preset {name} --frames 200 --port 0 --out out")
    assert (summary["matrix"], summary["frames"], summary["state"]) == (matrix, 200, "closed")
    assert fits.getdata(lab.folder / "out/telemetry.fits", "COMMANDS0")[-1].all()


def test_dark_calibration_and_loop_against_a_camera_in_another_process(lab):
    text = lab.run("loop preset demo")["text"].replace("# input", "input").replace("# output", "output")
    text = text.replace("7000", str(free_port())).replace("7001", str(free_port()))
    for key, value in {
        "size_px": 96,
        "subapertures": 8,
        "actuators": 69,
        "across": 9,
        "actuators_across": 9,
        "diameter_m": 3,
    }.items():
        text = re.sub(rf"^{key} = .*", f"{key} = {value}", text, flags=re.MULTILINE)
    (lab.folder / "lab.toml").write_text(text)

    def with_camera(light, line):
        camera = lab.spawn(f"loop camera lab.toml --light {light}")
        summary = lab.run(line)
        camera.popen.terminate()
        return summary, camera.result()

    with_camera("dark", "loop dark lab.toml --frames 50 --out .")
    # The simulated camera's bias.
    assert fits.getdata(lab.folder / "dark0.fits").mean() == pytest.approx(100, abs=0.05)
    (lab.folder / "lab.toml").write_text(text.replace("[[sensors]]", '[[sensors]]\ndark = "dark0.fits"'))
    assert with_camera("calm", "loop calibrate lab.toml --out c.fits")[0]["delay_frames"] == pytest.approx(2, abs=0.1)
    _, seen = with_camera("sky", "loop run lab.toml --calibration c.fits --close --frames 500 --port 0")
    assert seen["strehl_closed"] > max(0.7, 3 * seen["strehl_open"])
    lab.refuses("loop run --preset demo --calibration c.fits", "c.fits", "calibrate this loop anew")


def test_a_shack_hartmann_slope_is_the_spots_shift_and_a_lost_spots_is_zero(lab):
    y, x = np.mgrid[:60, :80]
    shifts = np.array([0 * (shift := lab.rng.uniform(-1, 1, (2, 48)))] * 16 + [shift] * 2)
    lit = np.ones((18, 48))
    lit[-1, 20] = 0
    spot = lambda at, dx, dy: np.exp(-((x - at % 8 * 10 - 4.5 - dx) ** 2 + (y - at // 8 * 10 - 4.5 - dy) ** 2) / 3)  # noqa: E731
    light = [sum(on[at] * spot(at, *each[:, at]) for at in range(48)) for each, on in zip(shifts, lit, strict=True)]
    sensor = {"kind": None, "mask": None, "size_px": None, "subapertures": [8, 6]}
    sensor["input"] = lab.save("frames", lab.rng.poisson(5000 * np.array(light) + 20).astype(np.uint16))
    lab.configure(sensors=sensor, mirrors={"output": None}, control={"matrix": lab.save("m", np.zeros((25, 96)))})
    lab.run("loop run loop.toml --out out")
    slopes = fits.getdata(lab.folder / "out/telemetry.fits", "SLOPES0")
    # The bound is 0.006 px.
    np.testing.assert_allclose(slopes[-2:], shifts[-2:] * lit[-2:, None], atol=0.04)
    assert not slopes[-1, :, 20].any()


def test_a_simulated_pyramid_closes_its_loop(lab):
    sensor = {"subapertures": 8}
    telescope = {"sensor": "pyramid", "diameter_m": 2, "actuators_across": 9, "modulation": 2, **sensor}
    mirror = {"actuators": 69, "across": 9, "unit": "um", "stroke": 5.0}
    lab.sections = {"sensors": [{"kind": "pyramid", **sensor}], "mirrors": [mirror], "telescope": telescope}
    lab.configure(safety={"stale_ms": 30000})
    summary = lab.run("loop run loop.toml --frames 400 --port 0")
    assert summary["strehl_closed"] > 0.8 > 0.4 > summary["strehl_open"]


def test_sizing_the_elt(lab):
    needs = lab.run("loop size --commands 15000 --slopes 80000 --rate-hz 500 --gb-per-s 1000 --exchange-us 200")
    # 4.8 GB at 1 TB/s, in the 800 µs that are left of half a frame.
    assert (needs["gmac_per_s"], needs["devices"], needs["time_us"]) == pytest.approx((600, 6, 1000))


@pytest.mark.full
def test_a_million_frames_take_no_more_memory(lab):
    lab.sections = {
        "loop": {"port": 0, "rate_hz": 20000, "frames": 1_050_000},
        "sensors": [{"subapertures": 4}],
        "mirrors": [{"across": 4}],
        "playback": {"prerendered": 16, "packets": 2},
        "telescope": {"subapertures": 4, "cell_px": 6},
    }
    lab.configure()
    loop = lab.spawn("loop run loop.toml --out out")
    remote, sizes = strehl.Loop(loop.port()), []
    for frames in (50_000, 1_040_000):
        while remote.view().status["frames"] < frames:
            time.sleep(0.1)
        sizes.append(int(re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{loop.popen.pid}/status").read_text())[1]))
    print("kB:", sizes)
    assert sizes[1] - sizes[0] < 1000
    assert loop.result()["frames"] == 1_050_000


@pytest.mark.full
def test_a_gige_vision_camera_in_a_network_with_only_loopback(lab):
    """The program must be built with `--features aravis`."""
    sensor = {"input": "gige://127.0.0.1", "size_px": None}
    lab.configure(sensors=sensor, mirrors={"output": None}, safety={"least_flux": 0.0}, loop={"rate_hz": 25})
    alone = ["unshare", "--net", "--map-root-user", sys.executable, str(Path(__file__).with_name("fake_camera.py"))]
    lab.run("loop dark loop.toml --frames 1 --out .", alone)
    # The fake camera draws a diagonal ramp that wraps at 255.
    frame = fits.getdata(lab.folder / "dark0.fits")
    assert frame.shape == (512, 512) and np.median(np.diff(frame)) == 1 and np.median(np.diff(frame, axis=0)) == 1
    # A dark that makes pupils of the ramp.
    pupils = np.zeros((512, 512))
    pupils[np.ix_(*[np.r_[125:131, 381:387]] * 2)] = -5000
    lab.configure(sensors={"dark": lab.save("pupils", pupils)})
    summary = lab.run("loop run loop.toml --frames 50", alone)
    assert summary["frames"] == 50 and summary["latency_us"]["median"] > 0
