"""Field tests of many items at once, fed straight to the engine's statistics by examinees who owe the product
nothing."""

import numpy as np
from exams import by_id, exam

from tempocat import Item
from tempocat.engine.cat.state import PRETEST, SESSION, STEP, SessionBatch, UsageCounts
from tempocat.engine.cat.validity import VALID
from tempocat.engine.statistics.totals import Statistics
from tempocat.engine.versions.history import Version, VersionHistory

_ERROR = 0.25  # of an ability, in SDs, as the scored items measure it
_AT_ONCE = 64  # examinees
_WEIGHTS = np.polynomial.hermite_e.hermegauss(5)[1] / np.sqrt(2 * np.pi)


def true_item(name, slope, difficulty, limit=None, guessing=0.0, **attributes):
    """Only an item out of use may have a slope that is not positive."""
    return Item(name, slope, difficulty, limit, guessing, status="retired", attributes=attributes)


def field_test(known, truth, seed, mean=0.0, scale=1.0, **pretest):
    """The items of `truth` as their pretests leave them. Abilities are `scale` times N(`mean`, 1).

    Each examinee takes the five items on which their chance is nearest a design point, unless routing is random.
    """
    generator, true = np.random.default_rng(seed), by_id(truth)
    blank = [Item(item.id, time_limit=item.time_limit, attributes=item.attributes) for item in truth]
    test = exam(known + blank, pretest=pretest, prior={"sd": scale}, time={"weight": "fixed"})
    version_history = VersionHistory(Version("", test.items, config=test.config))
    statistics, nobody = Statistics(version_history), SessionBatch.joined([])
    statistics.update(1, _traffic(nobody), nobody)
    while len(candidates := statistics.selection_state(len(version_history.versions)).candidates):
        abilities = generator.normal(mean, 1, _AT_ONCE)
        sessions = _measured(abilities, scale, generator)
        x = candidates["discrimination"] * (sessions["ability"][:, None] - candidates["difficulty"])
        costs = 0.02 * generator.random(x.shape)
        if test.config.pretest.routing != "random":
            costs += abs(1 / (1 + np.exp(-abs(x))) - 0.75) + 0.5 * np.sign(x) * candidates["side_imbalance"]
            costs -= 0.003 * candidates["waiting"]
        chosen = costs.argsort(axis=1)[:, :5]
        sessions["length"] = chosen.shape[1]
        steps = np.zeros(chosen.size, STEP)
        steps["revision"], steps["role"] = candidates["revision"][chosen].ravel(), PRETEST
        steps["side"] = np.where(np.take_along_axis(x, chosen, 1) >= 0, 1, -1).ravel()
        served = [true[version_history.pool.revisions[revision].id] for revision in candidates["revision"]]
        table = np.array([(item.discrimination, item.difficulty, item.guessing) for item in served])
        _answer(steps, np.repeat(scale * abilities, chosen.shape[1]), *table[chosen.ravel()].T, generator)
        if not truth[0].time_limit:
            steps["residual"] = np.nan
        finished = SessionBatch(sessions, steps).renumbered()
        statistics.update(len(version_history.versions), _traffic(finished), finished)
        if statistics.finished % (16 * _AT_ONCE) == 0 and (version := statistics.proposal()):
            version_history.apply(version)
            statistics.update(len(version_history.versions), _traffic(nobody), nobody)
    if version := statistics.proposal():
        version_history.apply(version)
    return version_history.items()[len(known) :]


def _measured(abilities, scale, generator):
    """Normal posteriors under a standard normal prior."""
    sessions = np.zeros(len(abilities), SESSION)
    sessions["ability"] = scale * generator.normal(abilities, _ERROR) / (1 + _ERROR**2)
    sessions["standard_error"] = scale * _ERROR / np.sqrt(1 + _ERROR**2)
    sessions["prior_sd"], sessions["validity"], sessions["weights"] = scale, VALID, _WEIGHTS
    return sessions


def _answer(steps, abilities, slopes, difficulties, guessing, generator):
    """SRT scores, by inverting their distribution function. Their signs follow the 2PL; then some guess right."""
    x = slopes * (abilities - difficulties)
    scores = np.log(np.exp(-x) + generator.random(len(x)) * 2 * np.sinh(x)) / x
    steps["answer"] = steps["category"] = (scores > 0) | (generator.random(len(x)) < guessing)
    steps["residual"] = abs(scores)


def _traffic(finished):
    revisions = finished.steps["revision"]
    return UsageCounts(len(finished.sessions), revisions, finished.steps["side"], revisions)
