"""Failovers under load, the cost of waiting for replicas, and redis-py's clients beside our own routing.

It is a part of `benchmarks.faults`, and runs alone as `python -m benchmarks.failovers`.
"""

import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import redis

from benchmarks.measure import FULL, print_table
from benchmarks.storm import failover
from tempocat.stores import open_store
from tempocat.stores.protocol import Commit
from tempocat.stores.redis.connection_pool import pools_of
from tempocat.stores.redis.keys import keys_of
from tempocat.stores.redis.router import Confirm, Router
from tempocat.stores.redis.scripts import script
from tests.support import servers

RESPONSES = 20_000 if FULL else 3000
DEPLOYMENTS = {"Sentinel": partial(servers.sentinel_group, sentinels=3), "Cluster": servers.replicated_cluster}
_EVERYSEC = ("--appendfsync", "everysec")


def planned(group: servers.Replicated) -> None:
    group.fail_over()
    group.promoted()


def killed(group: servers.Replicated) -> None:
    group.primary.kill()
    group.promoted()


def cut_off(group: servers.Replicated) -> None:
    """The old primary stays up, and the workers can reach it throughout."""
    group.cut_off()
    time.sleep(2)
    group.fail_over("FORCE")
    group.promoted()


def replica_killed(group: servers.Replicated) -> None:
    group.replicas[0].kill()


FAULTS = {
    "Planned failover": planned,
    "Primary killed": killed,
    "Primary cut off, and replaced 2 s later": cut_off,
    "Replica killed": replica_killed,
}


def report(folder: Path) -> Counter[str]:
    """Print the tables, and return the count of each fault that was found."""
    rows, faults = [], Counter[str]()
    for kind, deploy in DEPLOYMENTS.items():
        for name, fault in FAULTS.items():
            with deploy(place := folder / kind / fault.__name__) as group:
                figures = failover(place, group, fault, RESPONSES, clients=16)
            found = Counter({name: count for name, count in figures.items() if name.startswith("Fault")})
            lost, acknowledged = found["Fault: responses lost"], figures["Responses acknowledged"]
            rows.append([kind, name, f"{acknowledged:,}", lost, found.total() - lost, figures["Longest wait, s"]])
            faults += found
    header = ["", "Fault", "Acknowledged", "Lost", "Doubled, miscounted or not replayed", "Longest wait, s"]
    print_table("Failovers, with one replica and a timeout of 1 s", header, rows)
    costs(folder)
    return faults


def costs(folder: Path) -> None:
    header = ["", "Median µs", "Worker's CPU, µs"]
    for policy in ("everysec", "always"):
        print_table(f"The store alone, under `appendfsync {policy}`", header, _waiting(folder / policy, policy))
    print_table("One script through each client", header, _clients(folder / "clients"))


def _waiting(folder: Path, policy: str) -> list[list[str]]:
    with ExitStack() as stack:
        calls: dict[str, Callable[[], object]] = {}
        for replicas in range(3):
            deployed = servers.sentinel_group(folder / str(replicas), "--appendfsync", policy, replicas=replicas)
            store = open_store(stack.enter_context(deployed).url, "exam")
            commits = (Commit(f"a{number}", 0, bytes(45), bytes(8), 1.0, 0) for number in count())
            calls[f"Commit, {replicas} replicas"] = lambda store=store, commits=commits: store.commit([next(commits)])[
                0
            ]
            calls[f"Load, {replicas} replicas"] = partial(store.load, ["a0"])
        return _in_turns(dict(sorted(calls.items())))


def _clients(folder: Path) -> list[list[str]]:
    head, shards = keys_of("exam")
    command = script("propagate", (head.state,), 0, 0, b"")
    with (
        servers.cluster(folder / "cluster", *_EVERYSEC) as nodes,
        servers.sentinel_group(folder / "sentinel", *_EVERYSEC, replicas=0) as group,
    ):
        sentinels = redis.Sentinel([("127.0.0.1", group.electors[0].port)])
        theirs = {
            "Cluster": (nodes[0].url, redis.RedisCluster("127.0.0.1", nodes[0].port, protocol=2)),
            "Sentinel": (group.url, sentinels.master_for("exams", protocol=2)),
        }
        calls: dict[str, Callable[[], object]] = {}
        for kind, (url, client) in theirs.items():
            link = Router(pools_of(url), [head, *shards], None)
            calls[f"{kind}, ours"] = partial(link.call, head.slot, *command, confirm=Confirm.WRITTEN)
            calls[f"{kind}, redis-py's"] = partial(client.execute_command, *command)
        return _in_turns(calls)


def _in_turns(calls: dict[str, Callable[[], object]]) -> list[list[str]]:
    """So that whatever else the machine does falls on all alike."""
    waits, spent = {name: [] for name in calls}, {name: [] for name in calls}
    for _ in range(20):
        for name, call in calls.items():
            cpu = time.process_time()
            for _ in range(50):
                start = time.perf_counter()
                call()
                waits[name].append(time.perf_counter() - start)
            spent[name].append((time.process_time() - cpu) / 50)
    return [[name, *(f"{np.median(each[name]) * 1e6:.0f}" for each in (waits, spent))] for name in calls]


if __name__ == "__main__":
    with TemporaryDirectory() as temporary:
        if found := report(Path(temporary)):
            raise SystemExit(f"failed: {dict(found)}")
