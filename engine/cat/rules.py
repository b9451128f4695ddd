"""One bank version and its config, compiled into what the kernels read."""

from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from tempocat.bank.calibration.online.state import spread
from tempocat.bank.pool import Pool
from tempocat.compiled import Ints, Records
from tempocat.engine.config.schema import MAX_LEVELS, SELECTION_RULES, Config
from tempocat.engine.content.enemies import NO_ENEMIES, Enemies
from tempocat.engine.content.quotas import Quotas
from tempocat.engine.content.rules import Content

INFORMATION, POSTERIOR_INFORMATION, PER_SECOND, SUCCESS_RATE, STRATIFIED, PLUGGED_IN, RANDOM_FORM = range(7)
NEAREST, GAIN, RANDOM = range(3)
NO_CONTENT, BY_QUOTAS, BY_PLAN = range(3)

RULES = np.dtype(
    [
        ("version", np.int64),
        ("max_items", np.int64),
        ("shortest", np.int64),  # the fewest scored items after which a test may end early
        ("fewest_out_of_time", np.int64),  # with fewer scored items, a test that the clock ends has no score
        ("fewest_out_of_items", np.int64),  # and likewise one that exhausts the bank
        ("standard_error", np.float64),  # 0 for none
        ("cut_count", np.int64),
        ("cut_scores", np.float64, (MAX_LEVELS,)),
        ("critical_value", np.float64),  # the confidence of a classification, in standard errors
        ("max_seconds", np.float64),
        ("rule", np.int64),
        ("success_rate", np.float64),
        ("strata", np.int64),
        ("stratum_floors", np.float64, (MAX_LEVELS,)),
        ("usual_seconds", np.float64),  # of an item whose model has no times
        ("has_times", np.bool_),  # whether any item has log-normal times
        ("speed_sd", np.float64),  # of those times
        ("is_paced", np.bool_),  # whether selection fits the test into `max_seconds`
        ("has_pretests", np.bool_),
        ("low_stakes", np.bool_),
        ("passes_message", np.bool_),  # whether log-normal times enter the posterior
        ("content", np.int64),
        ("per_session", np.int64),
        ("routing", np.int64),
        ("seeded", np.bool_),
        ("design_point", np.float64),
        ("prior_sd", np.float64),  # the test's own, whatever a session's is
        ("spread", np.float64),
        ("cutoff", np.float64),
        ("timeouts_zero", np.bool_),
        ("time_counts", np.bool_),  # whether a valid session's score uses its times
        ("reestimates", np.bool_),  # whether the estimate to report is other than the posterior mean
        ("fewest_per_scale", np.int64),
        ("decides_on_mean", np.bool_),  # whether the cut scores apply to the mean of several scales
        ("uses_prior", np.bool_),  # whether the prior pulls on the estimate to report
    ],
    align=True,
)
_COLD_START_ITEMS = 200
_NOTHING = np.zeros(0, np.int64)
NO_QUOTAS = Quotas(0, _NOTHING, _NOTHING.reshape(0, 0), _NOTHING.reshape(0, 0), *[_NOTHING] * 6)


class CompiledRules(NamedTuple):
    """A version's rules as arrays. The items that may be scored are numbered from 0 as its *columns*."""

    rules: Records
    """One `RULES` row."""
    revisions: Ints
    """The revision of each column, in rising order."""
    quotas: Quotas
    columns: Ints = _NOTHING
    """The column of each revision, or −1. Empty unless content is held by quotas."""
    enemies: Enemies = NO_ENEMIES
    """By item number, the groups that hold a pretest item. The quotas or the shadow test keep the others."""


def scored_revisions(config: Config, pool: Pool, version: int) -> tuple[Ints, bool]:
    """The revisions that a version scores, and whether it is a cold start: then they are its first pretest items."""
    production = pool.having("production", version)
    if len(production):
        return production, False
    pretest = pool.having("pretest", version)
    enough = max(_COLD_START_ITEMS, round(config.stop.max_items * max(4, 2 / config.exposure.max_rate)))
    if config.content != Content():
        return pretest, True
    scales = pool.tables.entries["scale"][pretest]
    count = max(len(pool.scales), 1)
    return np.sort(np.concatenate([pretest[scales == scale][: -(-enough // count)] for scale in range(count)])), True


def compile_rules(config: Config, pool: Pool, version: int, time_counts: bool) -> CompiledRules:
    """Compile all but the content rules, which a `Policy` adds."""
    revisions, cold = scored_revisions(config, pool, version)
    stop, selection, pretest = config.stop, config.selection, config.pretest
    # A bank that never held as many items as the default minimum is a whole test at its own length.
    fewest = stop.min_items or min(stop.shortest, int(np.count_nonzero(pool.tables.entries["born"] <= version)))
    low_stakes = config.time.stakes == "low" and not cold
    rules = np.zeros(1, RULES)
    values = {
        "version": version,
        "max_items": stop.max_items,
        "shortest": stop.max_items if cold else stop.shortest,
        "fewest_out_of_time": fewest,
        "fewest_out_of_items": fewest if stop.cut_scores or stop.min_items else 0,
        "standard_error": stop.standard_error or 0.0,
        "cut_count": len(stop.cut_scores),
        "critical_value": NormalDist().inv_cdf(stop.confidence),
        "max_seconds": stop.max_seconds or np.inf,
        "rule": RANDOM_FORM if cold else (*SELECTION_RULES, selection.rule).index(selection.rule),
        "success_rate": selection.success_rate,
        "strata": selection.strata,
        "per_session": 0 if cold else pretest.per_session,
        "routing": ("nearest", "gain", "random").index(pretest.routing),
        "seeded": pretest.placement == "seeded",
        "design_point": pretest.design_point,
        "prior_sd": config.prior.sd,
        "spread": spread(pretest.nu),
        "cutoff": pretest.cutoff,
        "timeouts_zero": config.time.timeouts == "zero",
        "time_counts": time_counts,
        "low_stakes": low_stakes,
        "passes_message": low_stakes,
        "reestimates": (config.score.estimator, config.score.bounds) != ("eap", None),
        "fewest_per_scale": config.scales.min_items,
        "decides_on_mean": bool(stop.cut_scores) and config.scales.decide == "mean",
        "uses_prior": config.score.estimator in ("eap", "map"),
    }
    for name, value in values.items():
        rules[name] = value
    rules["cut_scores"][0, : len(stop.cut_scores)] = stop.cut_scores
    if values["rule"] == STRATIFIED:
        slopes = pool.tables.items["discrimination"][revisions]
        rules["stratum_floors"][0, : selection.strata] = np.quantile(
            slopes, np.arange(selection.strata) / selection.strata
        )
    times = pool.tables.items["times"]
    if len(times := times[revisions[times["time_spread"][revisions] > 0]]):
        rules["usual_seconds"] = np.median(times["mean_seconds"])
        rules["speed_sd"] = np.median(times["speed_sd"])
        rules["has_times"] = True
        rules["is_paced"] = stop.max_seconds is not None
        rules["has_pretests"] = len(pool.having("pretest", version)) > 0
    elif values["rule"] == PER_SECOND:
        limits = pool.tables.items["time_limit"][revisions]
        rules["usual_seconds"] = np.median(limits[limits < np.inf]) / 2 if (limits < np.inf).any() else 1.0
    return CompiledRules(rules, revisions, NO_QUOTAS)
