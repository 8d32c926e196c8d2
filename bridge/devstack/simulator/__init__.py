"""A test double of TDengine: `Model` needs no socket, and `Simulator` serves one as taosAdapter does."""

from bridge.devstack.simulator.model import Model
from bridge.devstack.simulator.server import Simulator

__all__ = ["Model", "Simulator"]
