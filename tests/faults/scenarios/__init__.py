"""The scenarios, by command-line name."""

import signal
from collections.abc import Callable
from functools import partial

from ..lab import Lab
from ..settings import Figures
from . import (
    calm,
    chaos,
    freeze,
    idle,
    kill,
    partition,
    power_cycle,
    quick_restart,
    replica,
    reshard,
    reshard_faults,
    snapshot,
    soak,
    terminate,
    two_primaries,
)

SCENARIOS: dict[str, Callable[[Lab], Figures]] = {
    "calm": calm.run,
    "kill": kill.run,
    "terminate": terminate.run,
    "freeze": freeze.run,
    "partition": partition.run,
    "quick-restart": quick_restart.run,
    "power-cycle": power_cycle.run,
    "two-primaries": two_primaries.run,
    "kill-replica": partial(replica.run, signal.SIGKILL),
    "freeze-replica": partial(replica.run, signal.SIGSTOP),
    "chaos": chaos.run,
    "reshard": reshard.run,
    "reshard-faults": reshard_faults.run,
    "snapshot": snapshot.run,
    "soak": soak.run,
    "idle": idle.run,
}
