"""Adaptive tests taken honestly and by gaming the clock, in plain numpy, so that only the verdict is the product's."""

from typing import NamedTuple

import numpy as np
import polars as pl

from tempocat import score
from tempocat.bank.ability.posterior import RESPONSE
from tempocat.bank.files import read_responses
from tempocat.bank.items import Item
from tempocat.bank.models import SKIP, parameters
from tempocat.engine.cat.validity import judge

LIMIT = 30.0
GRID = np.linspace(-8, 8, 129)


def _soon(rng, like):
    return rng.uniform(0.3, 1.5, len(like))


def _lucky(rng, like, chance):
    return rng.random(len(like)) < chance


# Each turns the answers and times that the model gave into those that the examinee hands in.
def honest(rng, right, seconds):
    return right, seconds


def times_out(rng, right, seconds):
    return right, np.full(len(right), LIMIT)


def guesses_at_once(rng, right, seconds):
    return _lucky(rng, right, 0.25), _soon(rng, right)


def tosses_a_coin_at_once(rng, right, seconds):
    return _lucky(rng, right, 0.5), _soon(rng, right)


def guesses_at_the_limit(rng, right, seconds):
    return _lucky(rng, right, 0.25), LIMIT - _soon(rng, right)


def tosses_a_coin_at_the_limit(rng, right, seconds):
    return _lucky(rng, right, 0.5), LIMIT - _soon(rng, right)


def stalls_on_misses(rng, right, seconds):
    return right, np.where(right, seconds, LIMIT - _soon(rng, right))


def stalls_then_guesses(rng, right, seconds):
    return right | _lucky(rng, right, 0.25), np.where(right, seconds, LIMIT - _soon(rng, right))


def lets_misses_expire(rng, right, seconds):
    return right, np.where(right, seconds, LIMIT)


CHEATS = (
    times_out,
    guesses_at_once,
    tosses_a_coin_at_once,
    guesses_at_the_limit,
    tosses_a_coin_at_the_limit,
    stalls_on_misses,
    stalls_then_guesses,
    lets_misses_expire,
)


class Sessions(NamedTuple):
    items: np.ndarray
    rows: np.ndarray
    with_time: np.ndarray
    accuracy_alone: np.ndarray
    bank: list

    def verdicts(self):
        each = zip(self.rows, self.with_time, self.accuracy_alone, strict=True)
        return np.array([judge(self.items, *session) for session in each])

    def with_a_miss(self):
        """Someone who stalls only on misses, and has none, has taken the test honestly."""
        return (self.rows["answer"] != 1).any(axis=1)

    def gains(self):
        """Each score that is reported for these responses, less that from accuracy alone. No score is no gain."""
        table = {name: self.rows[name].ravel() for name in ("item", "seconds")}
        table["correct"] = (self.rows["answer"] == 1).ravel()
        table["person"] = np.repeat(np.arange(len(self.rows)), self.rows.shape[1])
        reported = score(self.bank, pl.DataFrame(table))["score"].to_numpy()
        return np.nan_to_num(reported - self.accuracy_alone)


def take(behaviour, abilities, length, seed=0, bank_size=300):
    """Maximum-information SRT tests on a bank with a ~ U(0.5, 2.5) and b ~ N(0, 1)."""
    rng, everyone = np.random.default_rng(seed), np.arange(len(abilities))
    a, b = rng.uniform(0.5, 2.5, bank_size), rng.normal(size=bank_size)
    x = a[:, None] * (GRID - b[:, None])
    information = (a[:, None] ** 2 * (1 / x**2 - 1 / np.sinh(x) ** 2)).T.astype(np.float32)
    log_normaliser, log_chance = np.log(np.sinh(x) / x), -np.logaddexp(0, np.stack([x, -x]))
    timed, untimed = np.tile(-(GRID**2) / 2, (2, len(abilities), 1))
    rows = np.zeros((len(abilities), length), RESPONSE)
    for position in range(length):
        offered = information[timed.argmax(axis=1)]
        offered[everyone[:, None], rows["item"][:, :position]] = -1
        item = offered.argmax(axis=1)
        logit = a[item] * (abilities - b[item])
        earned = np.log1p(rng.random(len(item)) * np.expm1(2 * logit)) / logit - 1  # eq. 31, inverted
        right, seconds = behaviour(rng, earned > 0, LIMIT * (1 - abs(earned)))
        expired = seconds >= LIMIT
        accuracy = log_chance[(right & ~expired).astype(int), item]
        earned = (2 * right - 1) * (1 - seconds / LIMIT)
        timed += np.where(expired[:, None], accuracy, earned[:, None] * x[item] - log_normaliser[item])
        untimed += accuracy
        column = rows[:, position]
        column["item"], column["answer"], column["seconds"] = item, np.where(expired, SKIP, right), seconds
    bank = [Item(str(n), a[n], b[n], LIMIT, model="srt") for n in range(bank_size)]
    return Sessions(parameters(bank), rows, _mean(timed), _mean(untimed), bank)


def recorded(bank, path):
    """The sessions in a file of responses, in which everyone met the same number of items."""
    responses, places = read_responses(path), {item.id: place for place, item in enumerate(bank)}
    rows = np.zeros(len(responses), RESPONSE)
    rows["item"] = np.array([places[name] for name in responses.items])[responses.item]
    rows["answer"], rows["seconds"] = responses.answer, responses.seconds
    rows = rows[np.argsort(responses.person, kind="stable")].reshape(len(responses.persons), -1)
    abilities = (score(bank, responses, accuracy_only=alone)["ability"].to_numpy() for alone in (False, True))
    return Sessions(parameters(bank), rows, *abilities, bank)


def _mean(log_posterior):
    weights = np.exp(log_posterior - log_posterior.max(axis=1, keepdims=True))
    return weights @ GRID / weights.sum(axis=1)
