"""All that can be done with an app. It is the only way from `cli` and `web` to the engine and the store.

Begin at `engine`. `model` has the plain names that callers need, and `view` the read-only view that `api/` and
`dashboard/` extend with their queries. `database`, `pool` and `loader` open transactions for the other modules.
"""

from treadle.app.engine import Engine
from treadle.app.simulation import Simulation, SimulationReport, VirtualClock
from treadle.engine.worker.worker import Worker

__all__ = ["Engine", "Simulation", "SimulationReport", "VirtualClock", "Worker"]
