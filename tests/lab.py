"""A bench for the program: a camera and mirrors that speak the formats of docs/loop.md, and known optics."""

import itertools
import json
import os
import queue
import re
import socket
import struct
import subprocess
import threading
import time

import numpy as np

import strehl

PROGRAM = os.environ.get("STREHL", "strehl")
HEADER = struct.Struct("<4s4B4IQ")
OPEN, CLOSED, HOLDING = range(3)
SIDE, PAIRS, SLOPES, ACTUATORS = 16, 36, 72, 25
PATIENCE_S = 60
LIMITS = {"across": 5, "unit": "um", "stroke": 100.0, "slew": 100.0, "neighbour_difference": 200.0, "dead": []}


def pyramid(slopes=0.0, flux=4000.0):
    """Four pupils of 6×6 pixels that show these slopes: every x, then every y."""
    x, y = np.broadcast_to(slopes, SLOPES).reshape(2, 6, 6)
    frame = np.zeros((SIDE, SIDE), np.float32)
    for row, down in [(1, -1), (9, 1)]:
        for column, right in [(1, -1), (9, 1)]:
            frame[row : row + 6, column : column + 6] = flux / 4 * (1 + right * x + down * y)
    return frame


def packets(values, number, count=4, channel=0, magic=b"STRP", state=0):
    values = values.ravel()
    edges = np.linspace(0, values.size, count + 1).astype(int)
    kind = int(values.dtype == np.float32)
    return [
        HEADER.pack(magic, 1, channel, kind, state, number % 2**32, first, values.size, 0, 0)
        + values[first:end].tobytes()
        for first, end in itertools.pairwise(edges)
    ]


def free_port(kind=socket.SOCK_DGRAM):
    with socket.socket(type=kind) as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def toml(sections):
    """Sections, or lists of them, as a loop file. Keys that are None are left out."""
    lines = []
    for name, tables in sections.items():
        for table in tables if isinstance(tables, list) else [tables]:
            lines.append(f"[[{name}]]" if isinstance(tables, list) else f"[{name}]")
            lines += [f"{key} = {json.dumps(value)}" for key, value in table.items() if value is not None]
    return "\n".join(lines) + "\n"


def until(condition):
    """The condition's first true value."""
    end = time.monotonic() + PATIENCE_S
    while not (value := condition()):
        assert time.monotonic() < end, "it never happened"
        time.sleep(0.005)
    return value


class Process:
    """The program, running."""

    def __init__(self, folder, line, before=()):
        command = [*before, PROGRAM, *line.split(), "--json"]
        self.popen = subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
        self.said = ""
        self.listener = threading.Thread(target=self._listen, daemon=True)
        self.listener.start()

    def _listen(self):
        for line in self.popen.stderr:
            self.said += line

    def says(self, pattern):
        until(lambda: re.search(pattern, self.said) or not self.listener.is_alive())
        found = re.search(pattern, self.said)
        assert found, self.said
        return found

    def port(self):
        return int(self.says(r"http://127.0.0.1:(\d+)/")[1])

    def result(self, code=0, patience_s=5 * PATIENCE_S):
        self.popen.wait(patience_s)
        self.listener.join(PATIENCE_S)
        assert self.popen.returncode == code, self.said
        return json.loads(self.popen.stdout.read() or "null")


class Lab:
    """A pyramid sensor and a 5×5 mirror on UDP, with a random matrix."""

    def __init__(self, folder):
        self.folder, self.processes, self.rng = folder, [], np.random.default_rng(0)
        self.camera, self.mirror = socket.socket(type=socket.SOCK_DGRAM), socket.socket(type=socket.SOCK_DGRAM)
        self.mirror.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 22)
        self.mirror.bind(("127.0.0.1", 0))
        self.inputs, self.number = [free_port()], 0
        self.commands, self.history, self.shape = queue.SimpleQueue(), [], np.zeros(ACTUATORS)
        self.listener = threading.Thread(target=self._listen, daemon=True)
        self.listener.start()
        self.matrix = self.rng.normal(size=(ACTUATORS, SLOPES)).astype(np.float32)
        self.save("mask", np.ones((6, 6)))
        self.sections = {
            "loop": {"port": 0},
            "sensors": [self.sensor(self.inputs[0])],
            "mirrors": [{"output": f"udp://127.0.0.1:{self.mirror.getsockname()[1]}", **LIMITS}],
            "control": {"matrix": self.save("matrix", self.matrix), "gain": 0.4, "leak": 0.05},
            "safety": {"stale_ms": 30000, "hold_ms": 30000},
            "compute": {"polling": False},
        }

    @staticmethod
    def sensor(port):
        return {"kind": "pyramid", "input": f"udp://127.0.0.1:{port}", "size_px": SIDE, "mask": "mask.npy"}

    def _listen(self):
        while len(packet := self.mirror.recv(65536)) > HEADER.size:
            magic, version, channel, kind, state, _, first, _, frame, _ = HEADER.unpack_from(packet)
            assert (magic, version, kind, first) == (b"STRC", 1, 1, 0)
            values = np.frombuffer(packet, np.float32, offset=HEADER.size)
            if channel == 0:
                self.history.append(values)
                self.shape = values
            self.commands.put((frame, channel, state, values))

    def save(self, name, array):
        np.save(self.folder / f"{name}.npy", array)
        return f"{name}.npy"

    def configure(self, **changes):
        """Writes loop.toml, with these keys changed in each named section."""
        for name, keys in changes.items():
            section = self.sections.setdefault(name, {})
            for table in section if isinstance(section, list) else [section]:
                table.update(keys)
        (self.folder / "loop.toml").write_text(toml(self.sections))

    def spawn(self, line, before=()):
        self.processes.append(Process(self.folder, line, before))
        return self.processes[-1]

    def run(self, line, before=()):
        return self.spawn(line, before).result()

    def refuses(self, line, *words):
        process = self.spawn(line)
        assert process.result(2) is None
        assert all(word in process.said for word in words), process.said

    def start(self, options="--close", before=(), **changes):
        """Starts a loop, shows it flat frames while it sets itself up, and returns once it has answered some."""
        self.configure(**changes)
        self.loop = self.spawn(f"loop run loop.toml {options}", before)
        while "live page" not in self.loop.said:
            assert self.loop.listener.is_alive(), self.loop.said
            self.send(*[pyramid()] * len(self.inputs))
            time.sleep(0.005)
        for _ in range(3):
            self.send(*[pyramid()] * len(self.inputs))
        self.answer()
        # The frames above did not wait for the loop.
        self.dropped = strehl.Loop(self.loop.port()).status()["dropped"]
        return self.loop

    def send_packets(self, some, channel=0):
        for packet in some:
            self.camera.sendto(packet, ("127.0.0.1", self.inputs[channel]))

    def send(self, *frames):
        self.number += 1
        for channel, frame in enumerate(frames):
            self.send_packets(packets(frame, self.number, channel=channel), channel)

    def answer(self):
        """The state and the commands, of all mirrors, that answer the last frame."""
        parts = {}
        while len(parts) < len(self.sections["mirrors"]):
            frame, channel, state, values = self.commands.get(timeout=PATIENCE_S)
            if frame == self.number % 2**32:
                parts[channel] = values
        return state, np.concatenate([parts[channel] for channel in sorted(parts)])

    def show(self, *frames):
        self.send(*frames)
        return self.answer()

    def step(self, slopes):
        """The commands for these slopes, of all sensors."""
        return self.show(*map(pyramid, np.reshape(slopes, (-1, SLOPES))))[1]

    def slopes(self):
        return self.rng.uniform(-0.1, 0.1, SLOPES * len(self.inputs))

    def set(self, options):
        return self.run(f"loop set {options} --port {self.loop.port()}")

    def status(self):
        return self.run(f"loop status --port {self.loop.port()}")

    def stop(self):
        self.set("--stop")
        return self.loop.result()

    def assert_ramps_flat(self, slew, flat=0.0):
        until(lambda: np.all(self.shape == flat))
        assert np.abs(np.diff(self.history, axis=0)).max() <= slew * (1 + 1e-4)

    def close(self):
        for process in self.processes:
            process.popen.terminate()
        for process in self.processes:
            try:
                process.popen.wait(10)
            finally:
                process.popen.kill()
        self.camera.sendto(b"", self.mirror.getsockname())
        self.listener.join(PATIENCE_S)
        self.camera.close()
        self.mirror.close()
