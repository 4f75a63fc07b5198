"""Several ranks on loopback, and the watchdog. The program must be built with `--features mpi`."""

import os
import signal
import subprocess
import time

import numpy as np
import pytest
from lab import ACTUATORS, CLOSED, OPEN, SLOPES, free_port, packets, pyramid, until
from numpy.testing import assert_allclose

LOOPBACK = "--oversubscribe --mca pml ob1 --mca btl self,tcp --mca btl_tcp_if_include lo --mca oob_tcp_if_include lo"


def mpirun(ranks):
    return ["mpirun", *(["--allow-run-as-root"] if os.geteuid() == 0 else []), *LOOPBACK.split(), "-n", str(ranks)]


def three_sensors(lab, **safety):
    lab.inputs = [free_port() for _ in range(3)]
    lab.sections["sensors"] = [lab.sensor(port) for port in lab.inputs]
    lab.matrix = lab.rng.normal(size=(ACTUATORS, 3 * SLOPES))
    lab.configure(
        control={"matrix": lab.save("all", lab.matrix)}, safety={"watchdog": f"127.0.0.1:{free_port()}", **safety}
    )
    watchdog = lab.spawn("loop watchdog loop.toml")
    watchdog.says("watching")
    return watchdog


@pytest.mark.parametrize("ranks", [1, 2, 3])
def test_any_number_of_ranks_gives_the_laws_commands(lab, ranks):
    three_sensors(lab)
    lab.start("--close --out out", before=mpirun(ranks))
    commands = 0.0
    for _ in range(50):
        slopes = lab.slopes()
        commands = 0.95 * commands - 0.4 * lab.matrix @ slopes
        assert_allclose(lab.step(slopes), commands, atol=1e-4)
    assert lab.stop()["matrix"] == [ACTUATORS, 3 * SLOPES]
    lab.assert_ramps_flat(100)
    assert (lab.folder / "out/telemetry.fits").exists()


@pytest.mark.parametrize("sign", [signal.SIGKILL, signal.SIGSTOP])
@pytest.mark.parametrize("rank", [0, 2])
def test_a_killed_or_stopped_rank_leaves_the_mirror_flat(lab, rank, sign):
    lab.configure(mirrors={"slew": 0.05})
    three_sensors(lab, stale_ms=1000, hold_ms=200)
    loop = lab.start(before=mpirun(3))
    slopes = lab.slopes()
    for _ in range(10):
        lab.step(slopes)
    assert np.abs(lab.shape).max() > 0.4
    children = subprocess.check_output(["pgrep", "-P", str(loop.popen.pid)]).split()
    with_rank = f"OMPI_COMM_WORLD_RANK={rank}\0".encode()
    [victim] = [int(pid) for pid in children if with_rank in (lab.folder / f"/proc/{int(pid)}/environ").read_bytes()]
    os.kill(victim, sign)
    try:
        until(lambda: lab.send(*map(pyramid, slopes.reshape(3, -1))) or not lab.shape.any())
        lab.assert_ramps_flat(0.05)
    finally:
        if sign == signal.SIGSTOP:
            os.kill(victim, signal.SIGCONT)


def test_the_watchdog_limits_commands_and_does_not_let_a_woken_loop_carry_on(lab):
    lab.configure(mirrors={"stroke": 1.0, "slew": 0.5})
    watchdog = three_sensors(lab, stale_ms=500, hold_ms=0)
    lab.inputs = [int(lab.sections["safety"]["watchdog"].split(":")[1])]

    def command(value, state):
        lab.number += 1
        lab.send_packets(packets(np.full(ACTUATORS, value, np.float32), lab.number, 1, magic=b"STRC", state=state))
        time.sleep(0.005)

    for value in [9.0, np.nan, 9.0, 9.0]:
        command(value, CLOSED)
    watchdog.says("fallen silent")
    until(lambda: command(9.0, CLOSED) or not lab.shape.any())
    for _ in range(20):
        command(9.0, CLOSED)
    assert not lab.shape.any() and np.max(lab.history) == 1
    lab.assert_ramps_flat(0.5)
    command(0.0, OPEN)
    until(lambda: command(0.25, CLOSED) or (lab.shape == 0.25).all())


def test_ranks_on_real_hardware_need_a_watchdog_and_the_exchange_is_timed(lab):
    lab.configure()
    refused = lab.spawn("loop run loop.toml", mpirun(2))
    refused.result(2)
    assert "watchdog" in refused.said
    timed = lab.run("bench exchange --frames 50", mpirun(3))
    assert timed["ranks"] == 3 and sum(count for _, count in timed["exchange_us"]["histogram"]) == 50
