"""The arrays of a test with several scales, and how they are made from a bank version."""

from typing import NamedTuple

import numpy as np

from tempocat.bank.ability.correlated import JOINT_NORMAL
from tempocat.bank.ability.posterior import GRID, RESPONSE
from tempocat.bank.pool import Pool
from tempocat.compiled import Floats, Ints, Records
from tempocat.engine.cat.state import SESSION, ScaleWorkspace
from tempocat.engine.config.schema import Config

SCALE = np.dtype(
    [
        # From the bank version:
        ("first", np.int64),  # its items are `ScaleWorkspace.revisions[first:end]`
        ("end", np.int64),
        ("decides", np.bool_),  # the cut scores apply to it, so it is reported from its own items alone
        # From the host:
        ("prior_mean", np.float64),
        ("prior_sd", np.float64),  # 0 leaves the scale with the session's prior
        ("error_correlation", np.float64),  # of that prior's error with any other scale's, where the scales are apart
        # `set_priorities` fills these before each choice:
        ("has_items", np.bool_),  # the session could still be given one
        ("verdict", np.int64),  # `RUNNING` while it needs more evidence, or else why it does not
        ("wanted", np.bool_),  # its items come before those of scales that are not wanted
        ("weight", np.float64),  # an item with information I is worth weight·I / (1 + variance·I)
        ("variance", np.float64),
        ("rank", np.int64),  # how many scales would gain more from an ordinary item
        ("mass", np.float64),  # what the weights of its posterior add up to
    ],
    align=True,
)
OWN, JOINT = range(2)
"""A scale's posterior from its own items alone, and from all items."""
SCRATCH = 2
"""The row of `ScaleWorkspace.normals` after `WITH_TIME` and `FROM_ACCURACY`."""


class CompiledScales(NamedTuple):
    """What all sessions of a bank version share. `ScaleWorkspace` describes the fields."""

    correlations: Floats
    revisions: Ints
    details: Records

    @classmethod
    def of(cls, config: Config, pool: Pool, scored: Ints) -> "CompiledScales":
        """`scored` has the revisions that the version scores."""
        numbers = pool.tables.entries["scale"][scored]
        counts = np.bincount(numbers, minlength=len(pool.scales))
        details = np.zeros(len(pool.scales), SCALE)
        details["end"] = counts.cumsum()
        details["first"] = details["end"] - counts
        details["decides"] = [config.decides_on(name) for name in pool.scales]
        return cls(config.scales.matrix(pool.scales), scored[np.argsort(numbers, kind="stable")], details)

    def workspace(self, length: int) -> ScaleWorkspace:
        """Room for one session of up to `length` scored items."""
        count = len(self.details)
        return ScaleWorkspace(
            self.correlations,
            self.revisions,
            np.frombuffer(bytearray(self.details), SCALE),  # several times as fast as a structured array's `copy`
            np.zeros((2, count), SESSION),
            np.empty((2, 2, count), GRID),
            np.zeros(3, JOINT_NORMAL),
            np.empty((count, length), RESPONSE),
            np.empty(count, np.int64),
        )
