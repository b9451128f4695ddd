"""The time and memory of each operation on a Redis full of finished sessions, and what archiving leaves there."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import crowd
from benchmarks.measure import FULL, command, print_table
from tempocat import SessionManager
from tests.support.servers import RedisServer

SIZES = (1000, 10_000, 100_000) if FULL else (1000, 10_000)


def main() -> None:
    columns = []
    for size in SIZES:
        with TemporaryDirectory() as name, RedisServer(Path(name, "redis"), "--appendfsync", "everysec") as redis:
            columns.append(dict(_figures(Path(name), redis, size)))
    print_table(
        "Commands on finished sessions of 35 items: CPU-seconds with start-up, and peak MB",
        ["Command", *(f"{size:,} sessions" for size in SIZES)],
        ([name, *(column[name] for column in columns)] for name in columns[0]),
    )


def _figures(folder: Path, redis: RedisServer, size: int) -> Iterator[tuple[str, str]]:
    def held() -> str:
        keys = redis.client.keys("tempocat:*")
        return f"{sum(redis.client.memory_usage(key, samples=0) for key in keys) / 1e6:.1f}"

    (config := folder / "crowd.toml").touch()
    crowd.fill(redis.url, size, finished=True)
    with SessionManager.open(crowd.EXAM, redis.url, background=False) as exam:
        exam.tend()
        everyones = max(exam.items(), key=lambda item: item.responses).id
    yield "MB in Redis", held()
    for name, arguments in {
        "export results": ["--out", folder / "results.csv"],
        "export responses": ["--out", folder / "responses.parquet"],
        "bank drop": [everyones],
        "store backup": [folder / "backup"],
        "store erase": ["examinee-0000000"],
        "store archive": [folder / "archive"],
    }.items():
        cost = command(*name.split(), config, *arguments, "--store", redis.url)
        yield f"`{name}`", f"{cost.cpu_seconds:.1f} s, {cost.megabytes:.0f} MB"
    yield "MB in Redis after archiving", held()


if __name__ == "__main__":
    main()
