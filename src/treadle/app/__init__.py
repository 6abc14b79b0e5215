"""The Python interface to an app. The command line and every other way in call this."""

from treadle.app.app import App
from treadle.app.simulation import Simulation, SimulationReport, VirtualClock

__all__ = ["App", "Simulation", "SimulationReport", "VirtualClock"]
