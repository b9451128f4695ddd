"""`tempocat serve`."""

import os
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from tempocat.commands.console import console
from tempocat.commands.live import Config, store_option
from tempocat.errors import ConfigError


def serve(
    config: Config,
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
    """Run a test over HTTP, with its test page and dashboard.

    The first start makes a delivery token and an admin token, and shows them once. To use your own, set
    TEMPOCAT_DELIVERY_TOKEN and TEMPOCAT_ADMIN_TOKEN.
    """
    # numpy reads it on import. In huge pages a large bank's unwritten rows would take memory too: tens of MB.
    os.environ.setdefault("NUMPY_MADVISE_HUGEPAGE", "0")
    from concurrent.futures import ProcessPoolExecutor
    from multiprocessing import get_context

    from tempocat.engine.config.schema import Exam, find_rule, read_config, read_exam
    from tempocat.engine.live.manager import SessionManager
    from tempocat.engine.live.opening import default_store
    from tempocat.service.pages import Materials, read_words
    from tempocat.service.server import launch
    from tempocat.service.server.worker import WorkerConfig
    from tempocat.service.tokens import Role, digests_of, stored_verifier

    if store == "memory" and workers > 1:
        raise ConfigError("workers cannot share a store in memory: name a file or a Redis URL")
    if publish:
        with ProcessPoolExecutor(1, get_context("spawn")) as reader:  # polars would stay in the worker, at 50 MB
            exam = reader.submit(read_exam, config).result()
    else:
        exam = Exam(read_config(config)[0], [])
    find_rule(exam.config, config.parent)
    materials = Materials(read_words(words), pictures or (config.parent / exam.config.bank).with_name("pictures"))
    address = default_store(config) if store is None else store
    given = {role: os.environ.get(f"TEMPOCAT_{role.name}_TOKEN") for role in (Role.DELIVERY, Role.ADMIN)}
    digests_of(given)  # an unfit token is refused before anything is published
    with (
        launch.listen(host, port) as listener,
        SessionManager.open(exam, address, publish=publish, background=workers == 1) as manager,
    ):
        verifier, made = stored_verifier(manager.shared_values(), exam.config.name, given, new_tokens)
        for role, token in made.items():
            print(f"TEMPOCAT_{role.name}_TOKEN={token}", flush=True)  # standard error is the log
        if made:
            console.print("Keep these tokens: they are shown only once. --new-tokens replaces them.")
        elif None in given.values():
            console.print("The tokens are those shown before. --new-tokens replaces them.")
        url = launch.url_of(listener)
        console.print(f"Serving {exam.config.name} at {url}. The dashboard is {url}/dashboard")
        if workers > 1:
            manager.close()
        join = partial(SessionManager.open, Exam(exam.config, []), address, publish=False)
        worker_config = WorkerConfig(
            join if workers > 1 else lambda: manager, verifier, show_scores, quiet, materials=materials
        )
        launch.run(listener, worker_config, workers)
