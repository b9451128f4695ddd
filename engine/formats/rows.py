"""The fields of the structured numpy arrays that checkpoints hold.

An array is stored in the `.npy` format, under the field names listed here. To add a field to one of these dtypes, add
it to its `RowLayout`. Rows that were stored without it get zeros, and a subarray that has grown is padded with zeros.
To rename one, add the new name to `renamed`.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tempocat.bank.ability.growth import PATH
from tempocat.bank.ability.population import as_the_prior
from tempocat.bank.calibration.engagement import ENGAGEMENT
from tempocat.bank.calibration.online.clickers import CLICKER_SHARE
from tempocat.bank.calibration.online.examinees import POPULATION
from tempocat.bank.calibration.online.feature_priors import MEASUREMENT
from tempocat.bank.calibration.online.linking import FILTER
from tempocat.bank.calibration.online.state import ESTIMATE, OBSERVATION
from tempocat.bank.calibration.online.trials import TRIAL
from tempocat.bank.models import PARAMETERS
from tempocat.bank.models.lognormal import TIMES
from tempocat.bank.monitoring.detectors import MARK, TRACK
from tempocat.compiled import Records
from tempocat.engine.cat.state import SESSION, STEP
from tempocat.engine.formats.records import unknown
from tempocat.engine.statistics.linking import LINK
from tempocat.engine.statistics.tallies import TALLY


class RowLayout:
    """How the rows of `dtype` are stored. `fields` has the stored names, separated by spaces.

    `renamed` gives the dtype's name for each stored name that differs from it. `nested` has the layouts of fields that
    are rows themselves. `ignored` names stored fields that are read no more. Unless the layout is `partial`, a field
    of the dtype that it does not list is an error on import.
    """

    def __init__(
        self,
        dtype: np.dtype[Any],
        fields: str,
        *,
        renamed: Mapping[str, str] | None = None,
        nested: Sequence["RowLayout"] = (),
        ignored: Sequence[str] = (),
        partial: bool = False,
    ) -> None:
        self._dtype = dtype
        self._names = {stored: (renamed or {}).get(stored, stored) for stored in fields.split()}
        self._nested = {layout._dtype: layout for layout in nested}
        self._ignored = ignored
        listed = set(self._names.values())
        present = set(dtype.names or ())
        if differing := listed - present if partial else listed ^ present:
            raise TypeError(f"a dtype and its RowLayout in engine/formats/rows.py differ in {sorted(differing)}")

    def pack(self, rows: Records) -> Records:
        """A copy of the listed fields, under their stored names."""
        columns = {stored: self._packed_column(rows[name]) for stored, name in self._names.items()}
        dtype = [(stored, column.dtype, column.shape[rows.ndim :]) for stored, column in columns.items()]
        packed = np.empty(rows.shape, dtype)
        for stored, column in columns.items():
            packed[stored] = column
        return packed

    def parse(self, packed: Records) -> Records:
        """Rows of the present dtype. Raises `StoreError` for a field that this release does not know."""
        rows = np.zeros(packed.shape, self._dtype)
        for stored in packed.dtype.names or ():
            if stored in self._ignored:
                continue
            if stored not in self._names:
                raise unknown(f"a checkpoint with a field {stored!r}")
            column = packed[stored]
            target = rows[self._names[stored]]
            if np.greater(column.shape, target.shape).any():
                raise unknown(f"a checkpoint with a longer field {stored!r}")
            nested = self._nested.get(target.dtype)
            target[tuple(map(slice, column.shape))] = nested.parse(column) if nested else column
        return rows

    def _packed_column(self, column: Records) -> Records:
        nested = self._nested.get(column.dtype)
        return nested.pack(column) if nested else column


TALLY_ROWS = RowLayout(TALLY, "responses used entered left criterion pretest_responses")
POPULATION_ROWS = RowLayout(as_the_prior().dtype, "sessions mean variance")
EXAMINEE_ROWS = RowLayout(POPULATION, "sessions mean variance slope centre information")
ENGAGEMENT_ROWS = RowLayout(
    ENGAGEMENT,
    "sessions disengaged omitted clickers",
    nested=[RowLayout(CLICKER_SHARE, "evidence mean log_variance information")],
)
PRETEST_ROWS = RowLayout(
    TRIAL,
    "item revision verdict criterion in_flight lean_in_flight missed_turns reach gains",
    renamed={"lean_in_flight": "imbalance_in_flight"},
    ignored=["last_served"],  # formats 1 and 2 had it in place of the missed turns
)
MEASUREMENT_ROWS = RowLayout(MEASUREMENT, "mean precision start")
ESTIMATE_ROWS = RowLayout(
    ESTIMATE,
    """count read refitted time_weight prior_mean prior_precision point covariance information free_slope free_slope_se
    lean feature_precision bank_precision""",
    renamed={"lean": "side_imbalance"},
)
OBSERVATION_ROWS = RowLayout(OBSERVATION, "mean sd weights category residual doubt")
FILTER_ROWS = RowLayout(FILTER, "chance mean covariance")
LINK_ROWS = RowLayout(LINK, "undone answers peak_share")
TIME_ROWS = RowLayout(
    TIMES,
    """time_intensity time_spread speed_sd rapid_seconds time_loading wrong_intensity wrong_loading time_disturbance
    mean_seconds""",
)
PARAMETER_ROWS = RowLayout(
    PARAMETERS,
    """model categories discrimination difficulty time_slope time_intercept guessing upper time_limit non_decision_time
    levels times reversed""",
    nested=[TIME_ROWS],
)
PATH_ROWS = RowLayout(PATH, "length earlier mean sd precision shift practice weeks")
STEP_ROWS = RowLayout(STEP, "revision role side answer category seconds residual spent")
SESSION_ROWS = RowLayout(
    SESSION,
    """prior_mean prior_sd timed first length scored pretested elapsed ability standard_error stop validity
    accuracy_ability accuracy_error estimate weights estimate_error shortfall""",
    ignored=["seed"],  # format 1 stored zeros for it; the real one derives from the person's id
    partial=True,  # the other fields are a running session's working state
)
TRACK_ROWS = RowLayout(
    TRACK,
    "step tolerance offset information timed pace origin alarmed now odds starts began raised test recent baseline",
    nested=[RowLayout(MARK, "session at responses placed right expected slope")],
)
