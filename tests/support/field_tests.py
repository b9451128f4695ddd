"""Field tests of many items at once, fed straight to the engine's statistics by examinees who owe the product
nothing."""

import numpy as np
from exams import by_id, exam
from scipy.special import expit

from tempocat import Item
from tempocat.engine.cat.state import PRETEST, SESSION, STEP, SessionBatch, UsageCounts
from tempocat.engine.cat.validity import VALID
from tempocat.engine.statistics.totals import Statistics
from tempocat.engine.versions.history import Version, VersionHistory

_ERROR = 0.25  # of an ability, in SDs, as the scored items measure it
_AT_ONCE = 64  # examinees
_GRID = np.linspace(-5, 5, 81)
_POINTS = np.polynomial.hermite_e.hermegauss(5)[0]
_WEIGHTS = np.polynomial.hermite_e.hermegauss(5)[1] / np.sqrt(2 * np.pi)


def true_item(name, slope, difficulty, limit=None, guessing=0.0, **attributes):
    """Only an item out of use may have a slope that is not positive."""
    return Item(name, slope, difficulty, limit, guessing, status="retired", attributes=attributes)


def field_test(known, truth, seed, mean=0.0, scale=1.0, length=0, clickers=0.0, luck=0.25, **pretest):
    """The items of `truth` as their pretests leave them. Abilities are `scale` times N(`mean`, 1).

    Each examinee takes the five items on which their chance is nearest a design point, unless routing is random.
    With a `length`, they first take an adaptive test of so many `known` items, which must be 2PL. A share of them are
    then `clickers`, who are right by `luck` alone.
    """
    generator, true = np.random.default_rng(seed), by_id(truth)
    blank = [Item(item.id, time_limit=item.time_limit, attributes=item.attributes) for item in truth]
    test = exam(known + blank, pretest=pretest, prior={"sd": scale}, time={"weight": "fixed"})
    version_history = VersionHistory(Version("", test.items, config=test.config))
    statistics, nobody = Statistics(version_history), SessionBatch.joined([])
    statistics.update(1, _traffic(nobody), nobody)
    bank = np.array([(item.discrimination, item.difficulty) for item in known])
    while len(candidates := statistics.selection_state(len(version_history.versions)).candidates):
        abilities = generator.normal(mean, 1, _AT_ONCE)
        if length:
            lucks = np.where(generator.random(_AT_ONCE) < clickers, luck, np.nan)
            sessions, scored = _tested(bank, abilities, lucks, length, generator)
        else:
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
        if length:
            steps = _after(scored, steps.reshape(chosen.shape), lucks, generator)
            sessions["length"] += length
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


def _tested(bank, abilities, lucks, length, generator):
    """The sessions and (examinees, length) steps of a test by maximum information. `lucks` is NaN for the earnest."""
    (slopes, difficulties), people = bank.T, np.arange(len(abilities))
    sessions, steps = np.zeros(len(people), SESSION), np.zeros((len(people), length), STEP)
    posteriors = np.tile(np.exp(-(_GRID**2) / 2), (len(people), 1))
    for position in range(length):
        means = posteriors @ _GRID / posteriors.sum(axis=1)
        information = slopes / np.cosh(slopes * (means[:, None] - difficulties) / 2)
        information[people[:, None], steps["revision"][:, :position]] = 0
        chosen = steps["revision"][:, position] = information.argmax(axis=1)
        chances = np.where(np.isnan(lucks), expit(slopes[chosen] * (abilities - difficulties[chosen])), lucks)
        right = steps["category"][:, position] = generator.random(len(people)) < chances
        posteriors *= expit(((2 * right - 1) * slopes[chosen])[:, None] * (_GRID - difficulties[chosen, None]))
    posteriors /= posteriors.sum(axis=1, keepdims=True)
    means = sessions["ability"] = posteriors @ _GRID
    sds = sessions["standard_error"] = np.sqrt(posteriors @ _GRID**2 - means**2)
    nodes = means[:, None] + sds[:, None] * _POINTS
    densities = np.array([np.interp(at, _GRID, each) for at, each in zip(nodes, posteriors, strict=True)])
    weights = densities * _WEIGHTS * np.exp(_POINTS**2 / 2)
    sessions["weights"] = weights / weights.sum(axis=1, keepdims=True)
    sessions["prior_sd"], sessions["validity"] = 1.0, VALID
    steps["answer"], steps["seconds"], steps["residual"] = steps["category"], np.nan, np.nan
    return sessions, steps


def _after(scored, pretests, lucks, generator):
    """Each examinee's scored steps and then their pretest steps, of which a clicker's are right by luck."""
    lucky = generator.random(pretests.shape) < lucks[:, None]
    pretests["answer"] = pretests["category"] = np.where(np.isnan(lucks)[:, None], pretests["category"], lucky)
    steps = np.zeros((len(scored), scored.shape[1] + pretests.shape[1]), STEP)
    steps[:, : scored.shape[1]], steps[:, scored.shape[1] :] = scored, pretests
    return steps.ravel()


def _answer(steps, abilities, slopes, difficulties, guessing, generator):
    """SRT scores, by inverting their distribution function. Their signs follow the 2PL; then some guess right."""
    x = slopes * (abilities - difficulties)
    scores = np.log(np.exp(-x) + generator.random(len(x)) * 2 * np.sinh(x)) / x
    steps["answer"] = steps["category"] = (scores > 0) | (generator.random(len(x)) < guessing)
    steps["residual"] = abs(scores)


def _traffic(finished):
    revisions = finished.steps["revision"]
    return UsageCounts(len(finished.sessions), revisions, finished.steps["side"], revisions)
