"""Command line: run one scenario and print one JSON line."""

import argparse
import json
import shlex
import signal
import sys
import time
from pathlib import Path

from .lab import Lab
from .scenarios import SCENARIOS, reshard
from .settings import Settings

HARD_LIMIT = 150


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="faults", description=__doc__)
    add = parser.add_argument
    add("scenario", choices=SCENARIOS)
    add("--server", required=True, type=shlex.split, help="command prefix that starts one node")
    add("--flags", default=[], type=shlex.split, help='more server flags: --flags="--appendonly yes"')
    add("--password", help="start nodes with --requirepass and --masterauth")
    add("--label", help="copied into the result")
    add("--patience", default=32.0, type=float, help="seconds to wait for a recovery")
    add("--client-timeout", default=0.25, type=float, help="seconds a writer waits in fault scenarios")
    add("--cli", default=["redis-cli"], type=shlex.split, help="reshard: the redis-cli of --method legacy")
    add("--method", default="import", choices=reshard.METHODS, help="reshard: how slots are moved")
    add("--seconds", default=60.0, type=float, help="chaos, reshard-faults and soak: how long the faults go on")
    add("--nodes", default=6, type=int, help="idle: cluster size, half of it primaries")
    add("--keys", type=int, help="override the scenario's number of background keys")
    add("--keep-logs", type=Path, metavar="DIR", help="copy server logs here")
    return parser.parse_args()


def main() -> int:
    args = parse()
    settings = Settings(**{name: getattr(args, name) for name in Settings.__dataclass_fields__})
    for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGALRM):
        signal.signal(number, lambda got, _: sys.exit(f"stopped by {signal.Signals(got).name}"))
    signal.alarm(HARD_LIMIT + int(settings.patience + settings.seconds))
    began = time.monotonic()
    with Lab(settings, args.keep_logs) as lab:
        figures = SCENARIOS[args.scenario](lab)
    heading = {"scenario": args.scenario, "label": args.label, "flags": shlex.join(settings.flags)}
    print(json.dumps(heading | figures | {"wall_s": round(time.monotonic() - began, 1)}))
    return 0


if __name__ == "__main__":
    sys.exit(main())
