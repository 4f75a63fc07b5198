"""ImageStreamIO streams, made and read here from the published layout of version 2.00."""

import ctypes
import mmap
import os
import struct
import time

import numpy as np
from astropy.io import fits
from lab import ACTUATORS, SIDE, pyramid, until
from numpy.testing import assert_allclose

LIBC = ctypes.CDLL(None)
COUNT, WRITING, DATA, SEMAPHORES = 264, 288, 384, 10


def size_of(data_bytes, keywords=0):
    return DATA + -(-data_bytes // 8) * 8 + 128 * keywords + 32 * (SEMAPHORES + 1) + (16 + 64) * SEMAPHORES


class Stream:
    def __init__(self, path):
        with open(path, "r+b") as file:
            self.map = mmap.mmap(file.fileno(), 0)

    def get(self, form, at):
        return struct.unpack_from(form, self.map, at)[0]

    def semaphore(self, number):
        at = DATA + -(-self.get("Q", 312) // 8) * 8 + 128 * self.get("H", 290) + 32 * number
        return ctypes.byref(ctypes.c_char.from_buffer(self.map, at))

    @classmethod
    def create(cls, path):
        """For 16-bit frames, with two keywords."""
        data, scratch = 2 * SIDE * SIDE, path.with_suffix(".new")
        scratch.write_bytes(bytes(size_of(data, 2)))
        stream = cls(scratch)
        fields = [("4s", 0, b"2.00"), ("6s", 32, b"camera"), ("B", 112, 2), ("I", 116, SIDE), ("I", 120, SIDE)]
        fields += [
            ("Q", 128, SIDE * SIDE),
            ("B", 136, 3),
            ("B", 224, 1),
            ("Q", 232, scratch.stat().st_ino),
            ("b", 240, -1),
        ]
        for form, at, value in [
            *fields,
            ("H", 258, SEMAPHORES),
            ("H", 260, SEMAPHORES),
            ("H", 290, 2),
            ("Q", 312, data),
        ]:
            struct.pack_into(form, stream.map, at, value)
        for number in range(SEMAPHORES + 1):
            LIBC.sem_init(stream.semaphore(number), 1, 0)
        os.replace(scratch, path)
        return stream

    def publish(self, frame, time_ns=0):
        self.map[WRITING] = 1
        struct.pack_into("qq", self.map, 200, *divmod(time_ns, 10**9))
        self.map[DATA : DATA + 2 * frame.size] = frame.round().astype(np.uint16).tobytes()
        struct.pack_into("Q", self.map, COUNT, self.get("Q", COUNT) + 1)
        self.map[WRITING] = 0
        for number in range(SEMAPHORES):
            LIBC.sem_post(self.semaphore(number))


def test_frames_come_from_a_stream_and_commands_go_to_one(lab, monkeypatch):
    assert (size_of(60), size_of(60, 2)) == (1600, 1856)
    monkeypatch.setenv("MILK_SHM_DIR", str(lab.folder))
    lab.configure(sensors={"input": "shm://camera"}, mirrors={"output": "shm://dm"}, control={"leak": 1.0})
    lab.refuses("loop run loop.toml", "camera.im.shm")
    camera, path = Stream.create(lab.folder / "camera.im.shm"), lab.folder / "dm.im.shm"
    loop = lab.spawn("loop run loop.toml --close")

    def show(slopes, condition):
        until(lambda: camera.publish(pyramid(slopes, 100_000)) or time.sleep(0.005) or condition())

    show(0.0, lambda: "live page" in loop.said)
    mirror = Stream(path)
    assert (len(mirror.map), mirror.map[:5], mirror.get("Q", 232)) == (
        size_of(4 * ACTUATORS),
        b"2.00\0",
        path.stat().st_ino,
    )
    assert struct.unpack_from("B3x3IQB", mirror.map, 112) == (2, 5, 5, 0, ACTUATORS, 9)
    commands = np.frombuffer(mirror.map, np.float32, ACTUATORS, DATA)
    for _ in range(2):
        slopes = lab.slopes()
        show(slopes, lambda slopes=slopes: np.allclose(commands, -0.4 * lab.matrix @ slopes, atol=1e-3))
        # A camera that dies half way through a frame, and makes its stream anew.
        camera.map[WRITING] = 1
        camera.map[COUNT] ^= 128
        camera = Stream.create(lab.folder / "camera.im.shm")
    path.unlink()
    show(slopes, lambda: "nothing takes a mirror's commands" in loop.said)
    loop.popen.terminate()
    assert mirror.get("Q", COUNT) > loop.result()["frames"]
    assert LIBC.sem_trywait(mirror.semaphore(3)) == 0
    assert_allclose(commands, 0)


def test_two_streams_give_frames_of_the_same_exposure(lab, monkeypatch):
    monkeypatch.setenv("MILK_SHM_DIR", str(lab.folder))
    cameras = [Stream.create(lab.folder / f"{name}.im.shm") for name in "ab"]
    lab.sections["sensors"] = [{**lab.sensor(0), "input": f"shm://{name}"} for name in "ab"]
    lab.configure(control={"matrix": lab.save("both", np.zeros((ACTUATORS, 144)))})
    loop, number = lab.spawn("loop run loop.toml --out out"), 0

    def expose():
        nonlocal number
        number += 1
        for late, camera in enumerate(cameras):
            # Each misses some frames.
            if number % (7 + 4 * late):
                camera.publish(pyramid(number % 100 / 250, 100_000), number * 10**7 + late * 10**6)
            time.sleep(0.003)

    until(lambda: expose() or "live page" in loop.said)
    for _ in range(100):
        expose()
    loop.popen.terminate()
    assert loop.result()["frames"] > 5
    first, second = (fits.getdata(lab.folder / "out/telemetry.fits", f"SLOPES{sensor}") for sensor in (0, 1))
    assert_allclose(first, second, atol=1e-5)
