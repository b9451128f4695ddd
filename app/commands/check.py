"""`tempocat check`."""

from pathlib import Path
from typing import Annotated

import typer

from tempocat.commands.console import console


def check(config: Annotated[Path, typer.Argument(help="A test's config.")]) -> None:
    """Check that a test can be given: name rules that conflict, and a bank too thin for its rules or exposure cap."""
    import numpy as np

    from tempocat.bank.items import Status
    from tempocat.engine.config.schema import read_exam
    from tempocat.engine.content.blueprint import Blueprint
    from tempocat.engine.content.feasibility import content_warnings
    from tempocat.engine.content.quotas import compile_quotas
    from tempocat.engine.versions.changes import bank_errors, bank_warnings
    from tempocat.errors import ConfigError

    exam = read_exam(config)
    if found := bank_errors(exam.config, exam.items):
        raise ConfigError(f"{config}: " + "\n".join(found))
    production = [item for item in exam.items if item.status is Status.PRODUCTION]
    pretest = sum(item.status is Status.PRETEST for item in exam.items)
    console.print(f"{config} can be given, with {len(production):,} production and {pretest:,} pretest items.")
    if scales := exam.config.scales.names(exam.items):
        apart = ", each by its own items, as [scales] gives no correlations" * (not exam.config.scales.correlations)
        console.print(f"It measures {len(scales)} scales ({', '.join(scales)}){apart}.", markup=False)
    if not production:
        return
    stop, content = exam.config.stop, exam.config.content
    blueprint = Blueprint(content, production, stop.shortest, stop.max_items)
    if len(blueprint.rows) > 1 or content.order:
        route = "shadow tests" if compile_quotas(blueprint, np.zeros(blueprint.size, np.bool_)) is None else "quotas"
        console.print(f"Its content rules are held by {route}.")
    for caution in (*content_warnings(blueprint, exam.config.exposure.max_rate), *bank_warnings(exam.items)):
        console.print(f"Caution: {caution}")
