"""The priors that features and starting values give a live test's pretest items, under one bank version."""

from collections.abc import Sequence

import numpy as np

from tempocat.bank.calibration.features import CalibratedItems, FeatureTable, feature_priors, given_values
from tempocat.bank.calibration.mixed_model import Normals
from tempocat.bank.items import Status
from tempocat.bank.pool import Pool
from tempocat.compiled import Records

MEASUREMENT = np.dtype([("mean", np.float64, (2,)), ("precision", np.float64, (2,)), ("start", np.float64, (2,))])
"""The log slope and difficulty that an item's pretest gave from its responses alone, and its starting values or NaN.

Features are learnt from these, since published estimates lean towards their features and would confirm them. An item
that has not passed a pretest has precisions of 0.
"""


class FeaturePriors:
    """Everything here follows from the bank version and the measurements, and is worked out when first needed."""

    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._table = FeatureTable(())
        self._values = np.zeros((0, 2))
        """By revision, as are the `_variances`: the log slope and difficulty that it gives."""
        self._variances = np.zeros((0, 2))
        self._priors: Normals | None = None

    @property
    def has_features(self) -> bool:
        return bool(self._table.names)

    def align(self, version: int, names: Sequence[str], bank: Normals, sd: float) -> None:
        """Follow a bank version with these features. `bank` is its prior for any item, and `sd` that of ability."""
        if tuple(names) != self._table.names:
            self._table = FeatureTable(names)
        self._version = version
        self._bank = bank
        self._sd = sd
        self._priors = None

    def of(self, revision: int, measurements: Records) -> Normals:
        """The prior of a pretest revision's log slope and difficulty. `measurements` are by item number."""
        if not self.has_features and self._pool.revisions[revision].discrimination is None:
            return self._bank
        if self._priors is None or revision >= len(self._priors.mean):
            self._priors = self._fit(measurements)
        return Normals(self._priors.mean[revision], self._priors.variance[revision])

    def _fit(self, measurements: Records) -> Normals:
        entries = self._pool.tables.entries
        self._read(len(entries))
        present = (entries["born"] <= self._version) & (self._version < entries["died"])
        rows = np.flatnonzero(present & ~entries["pretest"])
        measured = measurements[entries["item"][rows]]
        own = measured["precision"].any(axis=1)
        # An item that was withdrawn or rejected after its pretest may have been faulty.
        sound = entries["production"][rows]
        sound[own & ~sound] = [self._pool.revisions[row].status is Status.CALIBRATED for row in rows[own & ~sound]]
        rows, measured, own = rows[sound], measured[sound], own[sound, None]
        with np.errstate(divide="ignore"):
            variances = np.where(own, 1 / measured["precision"], self._variances[rows])
        known = CalibratedItems(
            rows,
            Normals(np.where(own, measured["mean"], self._values[rows]), variances),
            np.where(own, measured["start"], np.nan),
            (self._variances[rows] * ~own).sum(axis=0) / max(len(rows), 1),
        )
        starts = np.where(entries["pretest"][:, None], self._values, np.nan)
        return feature_priors(self._table, known, starts, self._bank, self._sd)

    def _read(self, revisions: int) -> None:
        """Take in the first so many revisions, of which only the new ones cost anything."""
        self._table.extend([item.attributes for item in self._pool.revisions[len(self._table.levels) : revisions]])
        new = given_values(self._pool.revisions[len(self._values) : revisions])
        self._values = np.vstack([self._values, new.mean])
        self._variances = np.vstack([self._variances, new.variance])
