"""Compiles the CUDA kernel to the PTX that the program embeds. Needs NVRTC, but no GPU.

With ``--check`` it writes nothing: it fails if the PTX is out of date, or if the kernel does not
compile, or spills registers, for a GPU from sm_75 to sm_90.
"""

import ctypes
import re
import sys
from importlib.metadata import files
from pathlib import Path

FOLDER = Path(__file__).parent.parent / "crates/control/src/engine/gpu"
GPUS = ["sm_75", "sm_80", "sm_86", "sm_89", "sm_90"]


def load_nvrtc() -> ctypes.CDLL:
    """Load the compiler from its wheel, after the built-ins that it looks for by name."""
    libraries = [str(file.locate()) for file in files("nvidia-cuda-nvrtc-cu12") or [] if ".so" in file.name]
    return [ctypes.CDLL(path) for path in sorted(libraries, key=lambda path: "builtins" not in path)][-1]


def build(nvrtc: ctypes.CDLL, *options: str) -> tuple[str, str]:
    """Return the PTX and the compiler's log."""
    source = (FOLDER / "ptx.cuh").read_bytes() + (FOLDER / "kernel.cu").read_bytes()
    program = ctypes.c_void_p()
    nvrtc.nvrtcCreateProgram(ctypes.byref(program), source, b"kernel.cu", 0, None, None)
    words = [option.encode() for option in ("--std=c++17", *options)]
    status = nvrtc.nvrtcCompileProgram(program, len(words), (ctypes.c_char_p * len(words))(*words))

    def text(name: str) -> str:
        size = ctypes.c_size_t()
        nvrtc[f"nvrtcGet{name}Size"](program, ctypes.byref(size))
        buffer = ctypes.create_string_buffer(size.value)
        nvrtc[f"nvrtcGet{name}"](program, buffer)
        return buffer.value.decode()

    if status != 0:
        sys.exit(text("ProgramLog"))
    return text("PTX"), text("ProgramLog")


def main() -> None:
    nvrtc = load_nvrtc()
    ptx, _ = build(nvrtc, "--gpu-architecture=compute_75")
    if "--check" not in sys.argv:
        (FOLDER / "kernel.ptx").write_text(ptx)
    elif (FOLDER / "kernel.ptx").read_text() != ptx:
        sys.exit("kernel.ptx is out of date: run scripts/kernel.py")
    for gpu in GPUS:
        _, log = build(nvrtc, f"--gpu-architecture={gpu}", "--ptxas-options=-v")
        registers, spills = re.findall(r"Used (\d+) registers", log), re.findall(r"(\d+) bytes spill", log)
        print(f"{gpu}: {' and '.join(registers)} registers")
        if set(spills) != {"0"}:
            sys.exit(f"{gpu} spills registers:\n{log}")


if __name__ == "__main__":
    main()
