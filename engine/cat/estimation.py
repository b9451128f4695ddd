"""Keeping the two posteriors of one ability up to date: that with response times, and that from accuracy alone.

`session` is a `SESSION` row, of a whole one-scale test or of one scale's own items. `responses` are its scored ones.
"""

from math import isnan, nan

from tempocat.bank.ability.posterior import absorb, begin, update_moments
from tempocat.bank.pool import Tables, tabulated_curves
from tempocat.compiled import Record, Records, inline_kernel, kernel
from tempocat.engine.cat.rules import RANDOM_FORM


@inline_kernel
def start_posterior(session: Record, grid: Record, responses: Records, rules: Record, tables: Tables) -> None:
    """Forget every response, and put the session's prior in the grid."""
    session.scored = session.absorbed = session.left_out = 0
    session.has_times = session.has_message = False
    _from_prior(session, grid, responses, rules, tables)
    session.ability, session.standard_error = session.prior_mean, session.prior_sd


@inline_kernel
def absorb_last(session: Record, grid: Record, responses: Records, tables: Tables) -> None:
    """Take the last of the session's scored responses into the posterior with time."""
    response = responses[session.scored - 1]
    first_curve = tabulated_curves(tables, response.item)
    absorb(grid, tables.items[response.item], tables.curves, first_curve, response.category, response.residual)
    update_moments(grid, tables.items, responses, session.scored, True)
    session.ability, session.standard_error = grid.mean, grid.sd
    session.has_times |= not isnan(response.residual)


@kernel
def update_accuracy_posterior(session: Record, grid: Record, responses: Records, rules: Record, tables: Tables) -> None:
    """Bring the posterior from accuracy alone up to date. Without any time it is the other, and `grid` is not used.

    A grid that has left the lattice starts again, so the result does not depend on how often this was called.
    """
    if not (session.has_times or session.has_message):
        session.accuracy_ability, session.accuracy_error = session.ability, session.standard_error
    elif session.absorbed < session.scored:
        if not (session.absorbed and grid.on_lattice):
            _from_prior(session, grid, responses, rules, tables)
            session.absorbed = 0
        for position in range(session.absorbed, session.scored):
            revision, category = responses[position].item, responses[position].category
            absorb(grid, tables.items[revision], tables.curves, tabulated_curves(tables, revision), category, nan)
        update_moments(grid, tables.items, responses, session.scored, False)
        session.absorbed = session.scored
        session.accuracy_ability, session.accuracy_error = grid.mean, grid.sd


@inline_kernel
def _from_prior(session: Record, grid: Record, responses: Records, rules: Record, tables: Tables) -> None:
    begin(grid, session.prior_mean, session.prior_sd, tables.start, tables.spacing)
    grid.on_lattice = rules.rule != RANDOM_FORM  # only production items are tabulated
    update_moments(grid, tables.items, responses, 0, True)
