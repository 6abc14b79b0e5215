"""The Python interface to an app. The command line and every other way in call this."""

from treadle.app.engine import Engine
from treadle.app.simulation import Simulation, SimulationReport, VirtualClock

__all__ = ["Engine", "Simulation", "SimulationReport", "VirtualClock"]
