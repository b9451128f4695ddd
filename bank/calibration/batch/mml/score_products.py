"""Subtracting the outer products of persons' scores from an information matrix, of which the lower triangle is kept."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import blas

from tempocat.compiled import Floats, Ints, kernel

_DENSE = 0.4  # the share of the parameters in a score from which multiplying the zeros too is faster


class Scores(NamedTuple):
    """Two parts of each person's score vector: its entries for the shared terms, and then for each response's own."""

    parts: Floats
    """(persons, 2, entries)"""
    place: NDArray[np.uint32]
    """(persons, entries): where each lies in the parameter vector. An item that is answered again comes again."""
    length: Ints
    """Each person's number of entries."""

    @classmethod
    def empty(cls, persons: int, entries: int) -> Self:
        return cls(
            np.empty((persons, 2, entries)), np.empty((persons, entries), np.uint32), np.zeros(persons, np.int64)
        )

    def first(self, persons: int) -> Self:
        return type(self)(self.parts[:persons], self.place[:persons], self.length[:persons])


def subtract_products(scores: Scores, shared: int, out: Floats) -> None:
    """`out` is square, or else its columns are the `shared` terms and then those of the row's own item."""
    if out.shape[0] != out.shape[1]:
        _subtract_within_items(scores, shared, out)
    elif scores.length.mean() < _DENSE * len(out):
        _subtract_entry_by_entry(scores, out)
    else:
        vectors = np.zeros((len(scores.length), 2, len(out)))
        _add_to_places(scores, vectors)
        # BLAS overwrites one triangle in place: the upper of the transpose, which is our lower.
        blas.dsyrk(-1.0, vectors.reshape(-1, len(out)).T, beta=1.0, c=out.T, overwrite_c=True)


@kernel
def _add_to_places(scores: Scores, vectors: Floats) -> None:
    for person, length in enumerate(scores.length):
        for entry in range(length):
            place = scores.place[person, entry]
            vectors[person, 0, place] += scores.parts[person, 0, entry]
            vectors[person, 1, place] += scores.parts[person, 1, entry]


@kernel
def _subtract_entry_by_entry(scores: Scores, out: Floats) -> None:
    for person, length in enumerate(scores.length):
        p, q, place = scores.parts[person, 0], scores.parts[person, 1], scores.place[person]
        ascending = True
        for first in range(1, length):
            ascending &= place[first] > place[first - 1]
        for first in range(length):
            row, own_p, own_q = place[first], p[first], q[first]
            if ascending:
                for second in range(first):
                    out[row, place[second]] -= own_p * p[second] + own_q * q[second]
            else:
                for second in range(first):
                    high = max(row, place[second])
                    low = min(row, place[second])
                    out[high, low] -= (own_p * p[second] + own_q * q[second]) * (1 + (high == low))
            out[row, row] -= own_p * own_p + own_q * own_q


@kernel
def _subtract_within_items(scores: Scores, shared: int, out: Floats) -> None:
    for person, length in enumerate(scores.length):
        p, q, place = scores.parts[person, 0], scores.parts[person, 1], scores.place[person]
        item_start = shared
        for first in range(length):
            row = place[first]
            if first == item_start + out.shape[1] - shared:
                item_start = first
            for second in range(min(first + 1, shared)):
                out[row, second] -= p[first] * p[second] + q[first] * q[second]
            for second in range(item_start, first + 1):
                out[row, shared + second - item_start] -= p[first] * p[second] + q[first] * q[second]
