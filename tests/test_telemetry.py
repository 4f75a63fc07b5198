"""Recordings, as aotpy reads them."""

import csv
import os
import time
import warnings

import aotpy
import numpy as np
from lab import ACTUATORS, LIMITS, PAIRS, free_port, until
from numpy.testing import assert_allclose


def read(path):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        warnings.simplefilter("ignore", ResourceWarning)
        return aotpy.AOSystem.read_from_file(str(path))


def test_aotpy_finds_each_frames_slopes_commands_and_time(lab):
    lab.inputs.append(free_port())
    lab.sections["sensors"].append(lab.sensor(lab.inputs[1]))
    lab.sections["mirrors"].append({**lab.sections["mirrors"][0], **LIMITS, "across": 2, "unit": "V"})
    lab.start(
        "--close --out out", control={"matrix": lab.save("both", lab.rng.normal(size=(ACTUATORS + 4, 4 * PAIRS)))}
    )
    slopes = np.array([lab.slopes() for _ in range(30)])
    commands = np.array([lab.step(each) for each in slopes])
    frames = lab.stop()["frames"]
    system = read(lab.folder / "out/telemetry.fits")
    for number, sensor in enumerate(system.wavefront_sensors):
        assert sensor.measurements.data.shape == (frames, 2, PAIRS)
        assert_allclose(sensor.measurements.data[-30:], slopes.reshape(30, 2, 2, PAIRS)[:, number], atol=1e-5)
        assert (sensor.subaperture_mask.data == np.arange(PAIRS).reshape(6, 6)).all()
    first, last = system.loops[0], system.loops[-1]
    assert (len(system.loops), first.commands.unit, last.commands.unit) == (4, "m", "V")
    assert_allclose(first.commands.data[-30:], 1e-6 * commands[:, :ACTUATORS], rtol=1e-6)
    assert_allclose(last.commands.data[-30:], commands[:, ACTUATORS:], rtol=1e-6)
    assert first.time.frame_numbers[-1] == lab.number
    assert abs(first.time.timestamps[-1] - time.time()) < 300
    with open(lab.folder / "out/frames.csv") as file:
        row = list(csv.DictReader(file))[-1]
    assert (row["frame"], row["state"], row["gain"]) == (str(frames - 1), "closed", "0.4")


def test_a_crashed_loops_recording_is_recovered_and_no_recording_is_replaced(lab):
    loop, spool = lab.start("--close --out out"), lab.folder / "out/telemetry.spool"
    lab.refuses("loop recover out", "another loop is recording")
    commands = [lab.step(lab.slopes()) for _ in range(20)]
    frames = lab.status()["frames"]
    until(lambda: len(spool.read_bytes().split(b"\n", 1)[1]) == frames * 4 * (8 + 2 * PAIRS + ACTUATORS))
    loop.popen.kill()
    loop.popen.wait()
    os.truncate(spool, spool.stat().st_size - 5)
    lab.refuses("loop run loop.toml --out out", "strehl loop recover out")
    assert lab.run("loop recover out") == {"frames": frames - 1}
    lab.start("--out out")
    lab.stop()
    assert_allclose(
        1e6 * read(lab.folder / "out/telemetry-1.fits").loops[0].commands.data[-19:], commands[:-1], rtol=1e-5
    )
    assert not read(lab.folder / "out/telemetry.fits").loops[0].commands.data.any()


def test_a_full_disk_stops_the_recording_but_not_the_loop(lab):
    lab.start("--close --out out", before=["bash", "-c", 'trap "" XFSZ; ulimit -f 20; exec "$@"', "-"])
    for _ in range(100):
        lab.step(lab.slopes())
    lab.loop.says("the telemetry stops, and the loop goes on")
    assert lab.step(lab.slopes()).all()
    lab.set("--stop")
    assert lab.loop.result(1)["dropped"] == lab.dropped
    assert "strehl loop recover out" in lab.loop.said
    assert 30 < lab.run("loop recover out")["frames"] < 50
    assert read(lab.folder / "out/telemetry.fits").loops[0].commands.data[-1].all()


def test_a_disk_that_hangs_costs_rows_but_no_frames(lab):
    (lab.folder / "out").mkdir()
    # Writing to a pipe that nobody reads blocks for ever.
    os.mkfifo(lab.folder / "out/telemetry.spool")
    loop = lab.start("--close --out out", loop={"rate_hz": 50})
    for _ in range(600):
        lab.step(lab.slopes())
    status = lab.status()
    loop.popen.kill()
    assert status["unrecorded"] > 100 and status["dropped"] == lab.dropped
