"""Shack-Hartmann frames in; centroids at the Cramér-Rao bound and the wavefront out.

>>> import strehl
>>> sim = strehl.simulate({4: 200.0})
>>> result = strehl.analyze(sim.frames, reference=sim.reference, sensor=sim.sensor)
>>> round(result.coefficient(4)[0] / 10)
20

Arrays are ``[row, column]`` or ``[frame, row, column]``. x is the column and y the row, and the
first pixel's centre is (0, 0).
"""

from strehl import sac
from strehl._analysis import Result, analyze
from strehl._design import Study, Table, bound, study
from strehl._loop import Loop, LoopView
from strehl._native import VERSION, Controller, Sensor, Spots, get_threads, set_threads
from strehl._simulation import Simulated, SpotField, simulate, simulate_spots
from strehl._spots import Flags, calibrate, fit_cutouts

__version__: str = VERSION
__all__ = [
    "Controller",
    "Flags",
    "Loop",
    "LoopView",
    "Result",
    "Sensor",
    "Simulated",
    "SpotField",
    "Spots",
    "Study",
    "Table",
    "analyze",
    "bound",
    "calibrate",
    "fit_cutouts",
    "get_threads",
    "sac",
    "set_threads",
    "simulate",
    "simulate_spots",
    "study",
]
