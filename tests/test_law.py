"""The commands against the control law, worked out here."""

import signal
import time

import numpy as np
import pytest
from astropy.io import fits
from lab import ACTUATORS, LIMITS, PAIRS, SLOPES, free_port, pyramid, until
from numpy.testing import assert_allclose

import strehl


def follow(lab, commands, matrix, gain=0.4, leak=0.05, reference=0.0, error=1e-4):
    for _ in range(10):
        slopes = lab.slopes()
        commands = (1 - leak) * commands - gain * matrix @ (slopes - reference)
        assert_allclose(lab.step(slopes), commands, atol=error)
    return commands


@pytest.mark.parametrize(("precision", "error"), [("f32", 1e-4), ("f16", 1e-3)])
def test_gain_leak_reference_and_matrix_change_between_frames(lab, precision, error):
    lab.start(f"--close --precision {precision}")
    commands = follow(lab, 0.0, lab.matrix, error=error)
    reference, matrix = lab.slopes(), lab.rng.normal(size=lab.matrix.shape)
    fits.writeto(lab.folder / "new.fits", matrix)
    lab.set(f"--gain 0.7 --leak 0.2 --matrix new.fits --reference {lab.save('reference', reference)}")
    commands = follow(lab, commands, matrix, 0.7, 0.2, reference, error)
    remote = strehl.Loop(lab.loop.port())
    with pytest.raises(ValueError, match="25 actuators and 72 slopes"):
        remote.set(gain=0.1, matrix=matrix.T)
    assert remote.set(matrix=np.asfortranarray(-matrix), reference=0 * reference)["gain"] == pytest.approx(0.7)
    commands = follow(lab, commands, -matrix, 0.7, 0.2, error=error)
    assert_allclose(remote.view().commands, commands, atol=error)
    assert lab.stop()["dropped"] == lab.dropped


def test_a_labs_own_order_sign_and_flat(lab):
    paired = lab.matrix.reshape(ACTUATORS, 2, PAIRS).transpose(0, 2, 1).reshape(ACTUATORS, SLOPES)
    flat = np.linspace(-1, 1, ACTUATORS)
    control = {"matrix": lab.save("paired", paired), "slope_order": "pairs", "matrix_scale": -2.0}
    lab.start(control=control, mirrors={"flat": lab.save("flat", flat.reshape(5, 5))})
    slopes = lab.slopes()
    assert_allclose(lab.step(slopes), flat + 0.8 * lab.matrix @ slopes, atol=1e-4)


def test_several_sensors_and_mirrors(lab):
    lab.inputs.append(free_port())
    lab.sections["sensors"].append(lab.sensor(lab.inputs[1]))
    lab.sections["mirrors"].append({**lab.sections["mirrors"][0], **LIMITS, "across": 3})
    matrix = lab.rng.normal(size=(ACTUATORS + 9, 2 * SLOPES))
    lab.start(control={"matrix": lab.save("both", matrix)})
    follow(lab, 0.0, matrix)


def test_each_mode_has_its_own_gain(lab):
    modes, gains = lab.rng.normal(size=(ACTUATORS, ACTUATORS)), np.linspace(0, 2, ACTUATORS)
    lab.start(control={"modes": lab.save("modes", modes), "modal_gains": gains.tolist()})
    commands = follow(lab, 0.0, modes * gains @ np.linalg.solve(modes, lab.matrix), error=1e-3)
    lab.set(f"--modal-gains {lab.save('gains', gains[::-1])}")
    follow(lab, commands, modes * gains[::-1] @ np.linalg.solve(modes, lab.matrix), error=1e-3)


def close_on(lab, interaction, disturbances, delay=2):
    """The slopes of a mirror that shows each command `delay` frames later."""
    commands, seen = [np.zeros(ACTUATORS)] * delay, []
    for disturbance in disturbances:
        seen.append(disturbance + interaction @ commands[-delay])
        commands.append(lab.step(seen[-1]))
    return np.array(seen), commands[-1]


def test_the_rejection_is_the_integrators_transfer_function(lab):
    interaction = np.linalg.pinv(lab.matrix)
    lab.start()
    cycles, frames = np.array([1, 3, 8, 14, 25, 45]), 100
    wave = np.cos(2 * np.pi * np.outer(np.arange(2 * frames), cycles) / frames).sum(axis=1)
    seen, _ = close_on(lab, interaction, np.outer(0.1 * wave, interaction[:, 0]))
    rejection = np.fft.rfft(seen[frames:] @ lab.matrix[0])[cycles] / (0.1 * frames / 2)
    z = np.exp(2j * np.pi * cycles / frames)
    assert_allclose(rejection, 1 / (1 + 0.4 * z**-2 / (1 - 0.95 / z)), rtol=2e-3)


def test_pseudo_open_loop_settles_on_the_reconstruction_of_the_open_slopes(lab):
    interaction = np.linalg.pinv(lab.matrix)
    # An integrator would undo a regularised reconstructor's shrinking.
    shrunk, disturbance = np.linspace(0.3, 1, ACTUATORS)[:, None] * lab.matrix, lab.slopes()
    control = {"pseudo_open_loop": True, "interaction": lab.save("d", interaction), "delay_frames": 2, "leak": 0.0}
    lab.start(control={**control, "matrix": lab.save("shrunk", shrunk)})
    _, commands = close_on(lab, interaction, [disturbance] * 80)
    assert_allclose(commands, -shrunk @ disturbance, atol=1e-4)


@pytest.mark.parametrize("method", ["hadamard", "push-pull"])
def test_calibration_finds_the_optics_within_the_mirrors_limits(lab, method):
    interaction, static = 0.05 * lab.rng.normal(size=(SLOPES, ACTUATORS)), lab.slopes()
    limits = {"stroke": 2.0, "slew": 0.15, "neighbour_difference": 0.5, "dead": [7]}
    calibrate = {"method": method, "poke": 0.2, "frames": 1, "regularization": 0.0}
    lab.configure(mirrors=limits, calibrate=calibrate, control={"matrix": None, "calibration": "c.fits", "leak": 0.0})
    process, shapes = lab.spawn("loop calibrate loop.toml --out c.fits"), [np.zeros(ACTUATORS)] * 3
    while process.popen.poll() is None:
        lab.send(pyramid(static + interaction @ shapes[-3]))
        end = time.monotonic() + (0.1 if len(shapes) < 25 else 3)
        while time.monotonic() < end and process.popen.poll() is None:
            if lab.commands.empty():
                time.sleep(1e-4)
            elif (command := lab.commands.get())[0] == lab.number:
                shapes.append(command[3])
                break
    summary = process.result()
    assert summary["delay_frames"] == pytest.approx(3, abs=0.01)
    assert summary["modes"] == ACTUATORS - 1
    interaction[:, 7] = 0
    assert_allclose(fits.getdata(lab.folder / "c.fits", "INTERACTION"), interaction, atol=1e-4)
    assert_allclose(fits.getdata(lab.folder / "c.fits", "REFERENCE"), static, atol=1e-5)
    assert_allclose(fits.getdata(lab.folder / "c.fits", "MATRIX"), np.linalg.pinv(interaction), atol=5e-3)
    lab.assert_ramps_flat(0.15)
    maps = np.reshape(lab.history, (-1, 5, 5))
    assert 0.2 < max(np.abs(np.diff(maps, axis=axis)).max() for axis in (1, 2)) <= 0.5
    assert not np.array(lab.history)[:, 7].any()

    lab.configure(sensors={"mask": lab.save("fewer", np.tri(6))})
    lab.refuses("loop run loop.toml", "another `mask`")
    lab.configure(sensors={"mask": "mask.npy", "size_px": 16})
    wrong = lab.spawn("loop run loop.toml")
    until(lambda: lab.send(np.zeros((20, 20), np.uint16)) or "size_px" in wrong.said)
    wrong.popen.terminate()
    assert wrong.result()["frames"] == 0

    lab.start("")
    lab.set("--close")
    bump = 0.1 * (np.arange(ACTUATORS) == 12)
    assert_allclose(close_on(lab, interaction, [static + interaction @ bump] * 60)[1], -bump, atol=1e-3)


def test_stalls_do_not_spoil_a_calibration_on_a_free_running_camera(lab):
    interaction, calibrate = 0.05 * lab.rng.normal(size=(SLOPES, ACTUATORS)), {"frames": 1, "poke": 0.002}
    lab.configure(calibrate=calibrate)
    process, shapes = lab.spawn("loop calibrate loop.toml --out c.fits"), [lab.shape] * 2
    while process.popen.poll() is None:
        if "poking" in process.said and lab.number % 20 == 0:
            process.popen.send_signal(signal.SIGSTOP if lab.number % 60 == 0 else signal.SIGCONT)
        shapes.append(lab.shape)
        lab.send(pyramid(interaction @ shapes[-2]))
        # The camera keeps its own pace only through a stall, so that a busy machine adds no delay.
        end, count = (
            time.monotonic() + (0.002 if "poking" in process.said and lab.number % 60 < 20 else 0.3),
            len(lab.history),
        )
        while len(lab.history) == count and time.monotonic() < end:
            time.sleep(1e-4)
    process.result()
    assert_allclose(fits.getdata(lab.folder / "c.fits", "INTERACTION"), interaction, atol=1e-4)


def test_a_recording_is_replayed_whole(lab):
    slopes = np.array([0 * lab.slopes()] + [lab.slopes() for _ in range(99)])
    fits.writeto(lab.folder / "night.fits", np.array([pyramid(each) + 50 for each in slopes]))
    sensor = {"input": "night.fits", "dark": lab.save("dark", np.full((16, 16), 50.0))}
    lab.configure(sensors=sensor, mirrors={"output": None}, control={"leak": 1.0}, loop={"rate_hz": 100000})
    summary = lab.run("loop run loop.toml --out out")
    assert (summary["frames"], summary["dropped"]) == (100, 0)
    assert_allclose(
        1e6 * fits.getdata(lab.folder / "out/telemetry.fits", "COMMANDS0"), -0.4 * slopes @ lab.matrix.T, atol=1e-4
    )
