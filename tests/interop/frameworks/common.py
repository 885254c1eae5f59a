"""What the programs in this folder share. Each runs a worker, or with two numbers queues the jobs of that range."""

import os
import sys
import time
from pathlib import Path

URL = os.environ["REDIS_URL"]


def record(number: int) -> None:
    with Path(os.environ["DONE_FILE"]).open("a") as done:
        done.write(f"{number}\n")


def run_job(number: int) -> None:
    """Says that the job has begun, and finishes it once the test has opened the gate."""
    done = Path(os.environ["DONE_FILE"])
    done.with_suffix(f".{number}").touch()
    while not done.with_name("gate").exists():
        time.sleep(0.01)
    record(number)


def jobs_to_queue() -> range:
    return range(*map(int, sys.argv[1:])) if sys.argv[1:] else range(0)
