"""Each fault, injected."""

import ctypes.util
import signal
import socket
import time

import numpy as np
import pytest
from lab import ACTUATORS, CLOSED, HOLDING, OPEN, free_port, packets, pyramid, until
from numpy.testing import assert_allclose, assert_array_equal

import strehl


def test_real_hardware_starts_open_and_needs_its_limits(lab):
    lab.start("")
    state, commands = lab.show(pyramid(lab.slopes()))
    assert state == OPEN and not commands.any()
    lab.set("--close")
    assert lab.step(lab.slopes()).all()
    lab.configure(mirrors={"slew": None, "dead": None})
    lab.refuses("loop run loop.toml", "mirror 0", "`slew`, `dead`")


def test_every_command_keeps_every_limit(lab):
    flat = 0.1 * np.sin(np.arange(ACTUATORS), dtype=np.float32)
    limits = {"stroke": [-1.0, 0.6], "slew": 0.2, "neighbour_difference": 0.5, "dead": [0, 12], "flat": flat.tolist()}
    lab.start(mirrors=limits, safety={"most_clipped": 1.0}, control={"gain": 2.0, "leak": 0.0})
    for _ in range(40):
        slopes = 3 * lab.slopes()
        for _ in range(10):
            lab.step(slopes)
    lab.stop()
    lab.assert_ramps_flat(0.2, flat)
    history = np.array(lab.history)
    assert (history.min(), history.max()) == (-1, np.float32(0.6))
    assert 0.49 < max(np.abs(np.diff(history.reshape(-1, 5, 5), axis=axis)).max() for axis in (1, 2)) <= 0.5
    assert (history[:, [0, 12]] == flat[[0, 12]]).all()


def test_a_limit_winds_nothing_up(lab):
    lab.start(mirrors={"stroke": 1.0}, safety={"most_clipped": 1.0}, control={"leak": 0.0})
    push = np.linalg.pinv(lab.matrix) @ np.full(ACTUATORS, 0.5)
    for _ in range(50):
        commands = lab.step(-push)
    assert_allclose(commands, 1.0)
    assert_allclose(lab.step(push), 1 - 0.4 * 0.5, atol=1e-4)


@pytest.mark.parametrize(
    ("fault", "reason", "words"),
    [
        ("dark", "lost_light", "the light is lost"),
        ("nan", "lost_light", "the light is lost"),
        ("wild", "clipped", "too many actuators are clipped"),
        ("overflow", "not_finite", "not finite"),
        ("silence", "stale_frames", "the frames are stale"),
        ("fragments", "stale_frames", "the frames are stale"),
    ],
)
def test_a_lasting_fault_holds_then_opens_and_says_why(lab, fault, reason, words):
    stale_ms = 1500 if reason == "stale_frames" else 30000
    lab.start(mirrors={"stroke": 1.0, "slew": 0.9}, safety={"hold_ms": 300, "stale_ms": stale_ms})
    remote, before = strehl.Loop(lab.loop.port()), lab.step(lab.slopes())
    if fault == "overflow":
        remote.set(matrix=np.full(lab.matrix.shape, 1e30), reference=np.full(72, 1e30))
    elif fault == "wild":
        remote.set(matrix=100 * lab.matrix, reference=lab.slopes())
    frame = {"dark": pyramid(flux=10), "nan": pyramid() * np.nan}.get(fault, pyramid())
    start = len(lab.history)
    while lab.shape.any():
        lab.number += 1
        lab.send_packets(packets(frame, lab.number)[: {"silence": 0, "fragments": 3}.get(fault, 4)])
        time.sleep(0.002)
    lab.loop.says(f"holding: .*{words}(.|\n)*open: .*{words}")
    after = np.array(lab.history[start:])
    assert_array_equal(after[:2], [before, before])
    # A ramp crosses the stroke in a hundred commands.
    assert np.abs(np.diff(after, axis=0)).max() <= 0.0201
    lab.show(pyramid())
    assert lab.show(pyramid(lab.slopes()))[0] == OPEN
    assert remote.status()["reason"] == reason


def test_a_passing_fault_only_holds_and_a_nan_pixel_counts_as_dark(lab):
    lab.start()
    before = lab.step(lab.slopes())
    for frame in [pyramid(flux=0), pyramid()]:
        state, commands = lab.show(frame)
        assert state == HOLDING and (commands == before).all()
    frame = pyramid()
    frame[1, 1], frame[2, 2] = np.nan, np.inf
    state, commands = lab.show(frame)
    assert state == CLOSED
    assert_allclose(commands, 0.95 * before - 0.4 * 0.25 * lab.matrix[:, [0, 7, 36, 43]].sum(axis=1), atol=1e-4)


def test_lost_late_repeated_and_reordered_packets_are_counted_and_mix_no_frames(lab):
    lab.start(control={"leak": 1.0})
    before = lab.status()
    slopes, number = lab.slopes(), lab.number
    broken, whole = packets(pyramid(lab.slopes()), number + 1), packets(pyramid(slopes), number + 3)
    junk = [b"", b"STRP", whole[0][:-1], packets(np.zeros(9, np.uint16), number + 3)[0]]
    lab.send_packets([*broken[:3], whole[1], whole[0], whole[0], broken[3], *junk, whole[2], whole[3]])
    lab.number += 3
    assert_allclose(lab.answer()[1], -0.4 * lab.matrix @ slopes, atol=1e-4)
    after = lab.status()
    counts = {name: count - before["packets"][name] for name, count in after["packets"].items()}
    assert counts == {"dropped": 2, "lost": 5, "late": 1, "repeated": 1, "reordered": 1, "malformed": 4, "restarts": 0}
    assert after["frames"] == before["frames"] + 1


def test_a_wrapped_counter_and_a_restarted_camera_are_survived(lab):
    lab.number = 2**32 - 20000
    lab.start(control={"leak": 1.0})
    lab.number = 2**32 - 3
    for restarts, number in enumerate([None, -500, 1_000_000]):
        if number:
            lab.number = number
            lab.send(pyramid()), lab.send(pyramid())
        for _ in range(6):
            slopes = lab.slopes()
            commands = lab.step(slopes)
        assert_allclose(commands, -0.4 * lab.matrix @ slopes, atol=1e-4)
        assert lab.status()["packets"]["restarts"] == restarts


def test_frames_that_waited_through_a_stall_do_not_pile_up_one_correction(lab):
    loop = lab.start(control={"leak": 0.0})
    slopes = lab.slopes()
    loop.popen.send_signal(signal.SIGSTOP)
    time.sleep(0.1)
    for _ in range(20):
        lab.send(pyramid(slopes))
    loop.popen.send_signal(signal.SIGCONT)
    corrections = np.median(lab.answer()[1] / (-0.4 * lab.matrix @ slopes))
    assert 0.99 < corrections < 2.01


@pytest.mark.parametrize("sign", [signal.SIGINT, signal.SIGTERM, signal.SIGQUIT])
def test_a_signal_leaves_the_mirror_flat_and_the_telemetry_whole(lab, sign):
    loop = lab.start("--close --out out", mirrors={"slew": 0.05})
    slopes = lab.slopes()
    for _ in range(20):
        lab.step(slopes)
    assert np.abs(lab.shape).max() > 0.5
    loop.popen.send_signal(sign)
    frames = loop.result()["frames"]
    lab.assert_ramps_flat(0.05)
    assert sorted(path.name for path in (lab.folder / "out").iterdir()) == ["frames.csv", "telemetry.fits"]
    assert len((lab.folder / "out/frames.csv").read_text().splitlines()) == frames + 1


@pytest.mark.parametrize(("handler", "goes_on"), [("--default-signal=HUP", False), ("--ignore-signal=HUP", True)])
def test_a_hang_up_stops_the_loop_safely_except_under_nohup(lab, handler, goes_on):
    loop = lab.start(before=["env", handler])
    lab.step(lab.slopes())
    loop.popen.send_signal(signal.SIGHUP)
    if goes_on:
        assert all(lab.show(pyramid())[0] == CLOSED for _ in range(20))
        lab.set("--stop")
    loop.result()
    lab.assert_ramps_flat(100)


def test_a_pyramid_is_not_learned_in_the_dark(lab):
    lab.configure(sensors={"input": lab.save("noise", lab.rng.normal(1, 3, (16, 16, 16)))})
    lab.refuses("loop run loop.toml --close", "no brighter")


def test_a_loop_whose_commands_nobody_takes_opens(lab):
    frames = lab.save("frames", np.array([pyramid()] * 16))
    lab.configure(sensors={"input": frames}, safety={"watchdog": f"127.0.0.1:{free_port()}", "hold_ms": 5})
    assert lab.run("loop run loop.toml --close --frames 100")["reason"] == "deaf_mirror"


def test_what_is_taken_or_missing_is_named(lab):
    lab.start()
    shape = lab.step(lab.slopes())
    lab.refuses("loop run loop.toml", f"udp://127.0.0.1:{lab.inputs[0]} is in use")
    lab.configure(sensors={"input": "udp://127.0.0.1:0"})
    lab.refuses("loop run loop.toml", "another loop is driving the mirror")
    assert (lab.shape == shape).all()
    with socket.create_server(("127.0.0.1", 0)) as busy:
        port = busy.getsockname()[1]
        lab.refuses(f"loop run --preset demo --port {port}", f"port {port}", "in use")
    lab.refuses(f"loop status --port {port}", "no loop answers")
    lab.refuses(f"loop set --gain 5 --port {lab.loop.port()}", "the gain is 5")
    pairs = lab.save("pairs", np.zeros((36, 2)))
    lab.refuses(f"loop set --reference {pairs} --port {lab.loop.port()}", "slope_order")
    lab.configure(compute={"cores": [0, 4000]})
    lab.refuses("loop run loop.toml", "too few cores")
    lab.configure(control={"gian": 0.3})
    lab.refuses("loop run loop.toml", "gian", "gain")
    until(lambda: lab.status()["state"] == "closed")


def test_cuda_runs_or_says_that_there_is_no_driver(lab):
    if ctypes.util.find_library("cuda"):
        assert lab.run("loop run --backend cuda --frames 300 --port 0")["strehl_closed"] > 0.7
    else:
        lab.refuses("loop run --backend cuda", "no NVIDIA driver was found")
