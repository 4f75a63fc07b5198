"""Runs a command beside Aravis's fake camera, which listens for broadcasts: so only where loopback is all there is."""

import ctypes
import socket
import subprocess
import sys

assert [name for _, name in socket.if_nameindex()] == ["lo"]
subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
aravis = ctypes.CDLL("libaravis-0.8.so.0")
aravis.arv_gv_fake_camera_new.restype = ctypes.c_void_p
camera = ctypes.c_void_p(aravis.arv_gv_fake_camera_new(b"127.0.0.1", b"GV01"))
assert aravis.arv_gv_fake_camera_is_running(camera)
sys.exit(subprocess.run(sys.argv[1:], check=False).returncode)
