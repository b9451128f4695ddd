"""Examinees who use the clock, taken through a live manager. Their answers and times are drawn in plain numpy."""

from typing import NamedTuple

import numpy as np

LIMIT = 20.0
LUCK = 0.25  # four options


class Knowledge(NamedTuple):
    """What one examinee would do on each item of a bank, whichever test they take."""

    knows: np.ndarray
    seconds: np.ndarray
    """With `knows`, a draw from the SRT model."""
    lucky: np.ndarray
    chance: np.ndarray
    """A spare uniform draw."""


def knowledge(items, abilities, seed=0):
    generator = np.random.default_rng(seed)
    slopes, difficulties = np.array([(item.discrimination, item.difficulty) for item in items]).T
    for ability in abilities:
        x, (first, second, third) = slopes * (ability - difficulties), generator.random((3, len(items)))
        earned = np.log1p(first * np.expm1(2 * x)) / x - 1  # eq. 31, inverted
        yield Knowledge(earned > 0, LIMIT * (1 - abs(earned)), second < LUCK, third)


# Each strategy gives, for every item, whether the answer is right and its seconds.
def honest(mind):
    return mind.knows, mind.seconds


def guesses_the_rest(earliest, latest):
    return lambda mind: (
        mind.knows | mind.lucky,
        np.where(mind.knows, mind.seconds, earliest + (latest - earliest) * mind.chance),
    )


def hurries_then_guesses(known, guessed):
    """Each is the earliest and the latest second."""
    return lambda mind: (
        mind.knows | mind.lucky,
        np.where(mind.knows, np.interp(mind.chance, (0, 1), known), np.interp(mind.chance, (0, 1), guessed)),
    )


def imitates_an_abler_examinee(mind):
    """Times as the model has them for someone two logits above every item."""
    pseudo_times = np.log1p(mind.chance * np.expm1(2)) / 2
    right = mind.knows | mind.lucky
    return right, LIMIT * np.where(right, 1 - pseudo_times, pseudo_times)


def guesses_everything(earliest, latest):
    return lambda mind: (mind.lucky, earliest + (latest - earliest) * mind.chance)


def stalls_on_misses(seconds):
    return lambda mind: (mind.knows, np.where(mind.knows, mind.seconds, seconds))


CHEATS = {
    "Guesses the rest at 19.5 s": guesses_the_rest(19.5, 19.5),
    "The same, and knows within 8 s": hurries_then_guesses((2, 8), (19.5, 19.5)),
    "Guesses the rest at 15 to 19 s": guesses_the_rest(15, 19),
    "Guesses the rest at 12 to 16 s": guesses_the_rest(12, 16),
    "Guesses the rest at 8 to 14 s": guesses_the_rest(8, 14),
    "Knows within 8 s, guesses at 8 to 14 s": hurries_then_guesses((0.01, 8), (8, 14)),
    "Knows in 2 to 5 s, guesses at 10 to 16 s": hurries_then_guesses((2, 5), (10, 16)),
    "Knows in 1 to 3 s, guesses at 6 to 18 s": hurries_then_guesses((1, 3), (6, 18)),
    "Guesses the rest, with an abler person's times": imitates_an_abler_examinee,
    "Misses at 19.5 s": stalls_on_misses(19.5),
    "Lets misses expire": stalls_on_misses(LIMIT),
    "Guesses all at 19.5 s": guesses_everything(19.5, 19.5),
    "Guesses all at 12 to 16 s": guesses_everything(12, 16),
    "Guesses all at 8 to 12 s": guesses_everything(8, 12),
    "Guesses all at any moment": guesses_everything(0.5, 19.5),
    "Guesses all at once": guesses_everything(0.3, 1.5),
}


def sit(manager, person, right, seconds, **conditions):
    """One test on a bank whose ids are a letter and the item's place."""
    step = manager.start(person, **conditions)
    while step.item:
        place = int(step.item.id[1:])
        step = manager.respond(step.session, step.item.id, bool(right[place]), float(seconds[place]))
    return manager.result(step.session)


def gain(manager, name, strategy, minds):
    """The mean score, less that of the same examinees giving the same answers on an untimed adaptive test."""
    gains = []
    for number, mind in enumerate(minds):
        timed = sit(manager, f"{name} {number}", *strategy(mind))
        untimed = sit(manager, f"{name} {number} untimed", *strategy(mind), untimed=True)
        gains.append(0.0 if timed.score is None else timed.score - untimed.score)
    return float(np.mean(gains))


def passes_by_quitting(manager, name, items, minds, every=1):
    """Who passes by finishing, and who by running out the clock on each item in turn: (examinees, 1 + moments).

    The test's items have no limit of their own, so one slow answer uses up the whole test's time.
    """
    stop, rows = manager.config.stop, []
    for number, mind in enumerate(minds):
        whole = sit(manager, f"{name} {number}", mind.knows, np.ones(len(items)))
        row = [bool(whole.passed)]
        for moment in range(0, stop.max_items, every):
            seconds = np.ones(len(items))
            if moment < len(whole.responses):
                seconds[int(whole.responses[moment].item[1:])] = stop.max_seconds
                result = sit(manager, f"{name} {number} at {moment}", mind.knows, seconds)
            row.append(bool((result if moment < len(whole.responses) else whole).passed))
        rows.append(row)
    return np.array(rows)


def study(manager, items, count, median=None, seed=1):
    """Results and true abilities of honest examinees from N(0, 1), with maintenance after every tenth.

    With a `median`, in seconds, their times are log-normal and say nothing. They stay inside the limit.
    """
    generator, results = np.random.default_rng(seed), []
    abilities = generator.normal(size=count)
    for number, mind in enumerate(knowledge(items, abilities, seed + 1)):
        noise = generator.lognormal(0, 0.5, len(items))
        seconds = mind.seconds if median is None else np.minimum(median * noise, 0.99 * LIMIT)
        results.append(sit(manager, f"p{seed}-{number}", mind.knows, seconds))
        if number % 10 == 9:
            manager.tend()
    return results, abilities


def covers(results, abilities):
    scores, errors = np.array([(result.score, result.score_error) for result in results]).T
    return abs(scores - abilities) <= 1.96 * errors


def rmse_ratio(manager, items, count, seed=1):
    """Honest examinees' RMSE, over theirs on a plain SRT test in numpy, which guards against no cheat."""
    abilities, grid = np.random.default_rng(seed).normal(size=count), np.linspace(-6, 6, 121)
    minds = list(knowledge(items, abilities, seed + 1))
    scores = [sit(manager, f"p{number}", *honest(mind)).score for number, mind in enumerate(minds)]
    slopes, difficulties = np.array([(item.discrimination, item.difficulty) for item in items]).T
    earned = np.array([(2 * mind.knows - 1) * (1 - mind.seconds / LIMIT) for mind in minds])
    everyone, means, given = np.arange(count), np.zeros(count), np.zeros(earned.shape, bool)
    log_posterior = np.tile(-(grid**2) / 2, (count, 1))
    for _ in range(manager.config.stop.max_items):
        x = abs(slopes * (means[:, None] - difficulties)) + 1e-4
        item = np.where(given, 0, slopes**2 * (1 / x**2 - 1 / np.sinh(x) ** 2)).argmax(axis=1)
        given[everyone, item] = True
        x = slopes[item, None] * (grid - difficulties[item, None])
        log_posterior += earned[everyone, item, None] * x - np.log(np.sinh(x) / x)
        weights = np.exp(log_posterior - log_posterior.max(axis=1, keepdims=True))
        means = weights @ grid / weights.sum(axis=1)
    return float(np.sqrt(np.mean((scores - abilities) ** 2) / np.mean((means - abilities) ** 2)))


def tire(manager, person, mind, earnest, pace=1):
    """The result of someone who guesses, in 0.4 to 1.5 s, after so many `earnest` answers."""
    step = manager.start(person)
    while step.item:
        place = int(step.item.id[1:])
        reply = mind.knows[place], pace * mind.seconds[place]
        if step.answered >= earnest:
            reply = mind.lucky[place], 0.4 + 1.1 * mind.chance[place]
        step = manager.respond(step.session, step.item.id, bool(reply[0]), float(reply[1]))
    return manager.result(step.session)
