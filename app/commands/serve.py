"""`tempocat serve`."""

import os
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated
from urllib.parse import quote

import typer

from tempocat.commands.console import console
from tempocat.commands.live import store_option
from tempocat.errors import ConfigError

if TYPE_CHECKING:
    from tempocat.engine.config.schema import Exam


def serve(
    configs: Annotated[list[Path], typer.Argument(help="The test's config, or those of several tests.")],
    store: Annotated[str | None, store_option("A Redis URL, a SQLite file or memory.")] = None,
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free port.")] = 8000,
    host: Annotated[str, typer.Option(help="The address to listen on. 0.0.0.0 is every interface.")] = "127.0.0.1",
    workers: Annotated[int, typer.Option(min=1, max=256, help="How many processes answer requests.")] = 1,
    new_tokens: Annotated[
        bool, typer.Option("--new-tokens", help="Replace the tokens, and show the new ones.")
    ] = False,
    show_scores: Annotated[bool, typer.Option("--show-scores", help="End the test page on the score.")] = False,
    words: Annotated[Path | None, typer.Option(help="A TOML file of the test page's words, to translate it.")] = None,
    pictures: Annotated[
        Path | None, typer.Option(help="The folder of items' pictures. Left out, `pictures` beside the bank.")
    ] = None,
    publish: Annotated[
        bool, typer.Option(help="With --no-publish, a store that lacks the test is an error, not a new start.")
    ] = True,
    quiet: Annotated[bool, typer.Option("--quiet", help="Log only the requests that fail.")] = False,
) -> None:
    """Run a test over HTTP, with its test page and dashboard. Of several tests, each is served under /NAME.

    The first start makes a delivery token and an admin token, and shows them once. To use your own, set
    TEMPOCAT_DELIVERY_TOKEN and TEMPOCAT_ADMIN_TOKEN.
    """
    # numpy reads it on import. In huge pages a large bank's unwritten rows would take memory too: tens of MB.
    os.environ.setdefault("NUMPY_MADVISE_HUGEPAGE", "0")
    from tempocat.engine.config.schema import Exam
    from tempocat.engine.live.manager import SessionManager
    from tempocat.engine.live.opening import default_store
    from tempocat.service.pages import Materials, read_words
    from tempocat.service.server import launch
    from tempocat.service.server.worker import WorkerConfig
    from tempocat.service.tokens import Role, digests_of, stored_verifiers

    if store == "memory" and workers > 1:
        raise ConfigError("workers cannot share a store in memory: name a file or a Redis URL")
    exams = _read_exams(configs, publish)
    prefixes = _prefixes(exams)
    translated = read_words(words)
    given = {role: os.environ.get(f"TEMPOCAT_{role.name}_TOKEN") for role in (Role.DELIVERY, Role.ADMIN)}
    digests_of(given)  # an unfit token is refused before anything is published
    addresses = {path: default_store(path) if store is None else store for path in exams}
    with launch.listen(host, port) as listener, ExitStack() as stack:
        managers = {}
        for path, exam in exams.items():
            opened = SessionManager.open(exam, addresses[path], publish=publish, background=workers == 1 and "shared")
            managers[exam.config.name] = stack.enter_context(opened)
        shared = {name: manager.shared_values() for name, manager in managers.items()}
        verifiers, made = stored_verifiers(shared, given, new_tokens)
        for role, token in made.items():
            print(f"TEMPOCAT_{role.name}_TOKEN={token}", flush=True)  # standard error is the log
        if made:
            console.print("Keep these tokens: they are shown only once. --new-tokens replaces them.")
        elif None in given.values():
            console.print("The tokens are those shown before. --new-tokens replaces them.")
        served = []
        for path, exam in exams.items():
            name = exam.config.name
            url = launch.url_of(listener) + quote(prefixes[name])
            console.print(f"Serving {name} at {url}. The dashboard is {url}/dashboard")
            if workers > 1:
                rules = Exam(exam.config, [])
                join = partial(SessionManager.open, rules, addresses[path], publish=False, background="shared")
            else:
                join = partial(managers.__getitem__, name)
            materials = Materials(translated, pictures or (path.parent / exam.config.bank).with_name("pictures"))
            served.append(
                WorkerConfig(join, verifiers[name], show_scores, quiet, materials=materials, prefix=prefixes[name])
            )
        if workers > 1:
            stack.close()
        launch.run(listener, *served, workers=workers)


def _read_exams(configs: list[Path], with_banks: bool) -> dict[Path, "Exam"]:
    from concurrent.futures import ProcessPoolExecutor
    from multiprocessing import get_context

    from tempocat.engine.config.schema import Exam, find_rule, read_config, read_exam

    if with_banks:
        with ProcessPoolExecutor(1, get_context("spawn")) as reader:  # polars would stay in the worker, at 50 MB
            exams = dict(zip(configs, reader.map(read_exam, configs), strict=True))
    else:
        exams = {path: Exam(read_config(path)[0], [], path) for path in configs}
    for path, exam in exams.items():
        find_rule(exam.config, path.parent)
    return exams


def _prefixes(exams: dict[Path, "Exam"]) -> dict[str, str]:
    """By name, what each test's paths begin with. Raises `ConfigError` for names that cannot tell them apart."""
    paths: dict[str, Path] = {}
    for path, exam in exams.items():
        name = exam.config.name
        if len(exams) == 1:
            return {name: ""}
        if name in paths:
            raise ConfigError(f"{paths[name]} and {path} are both called {name!r}: give one another `name`")
        if "/" in name or not name.isprintable() or name in (".", "..", "healthz"):
            raise ConfigError(f"{path}: the name {name!r} cannot begin a path, as it must beside other tests")
        paths[name] = path
    return {name: f"/{name}" for name in paths}
