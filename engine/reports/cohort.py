"""What the board's report is made from: every closed session of a test, from its log or from a file of responses."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from math import inf, nan

import numpy as np

from tempocat.bank.items import Item
from tempocat.bank.models import SKIP
from tempocat.bank.progress import Progress
from tempocat.bank.responses import Responses
from tempocat.compiled import Floats, Ints, Records
from tempocat.engine.cat.validity import VALIDITIES
from tempocat.engine.config.schema import Config
from tempocat.engine.operations.log import Log
from tempocat.engine.reports.blueprint import Compliance
from tempocat.engine.scoring.dif import reshaped
from tempocat.engine.session.events import History
from tempocat.engine.session.views import Result, result_of
from tempocat.engine.versions.history import VersionHistory

EXAMINEE = np.dtype(
    [
        ("score", np.float64),  # on the reporting scale; NaN without one, as are the next two
        ("score_error", np.float64),
        ("level", np.float64),
        ("validity", np.int64),
        ("attempt", np.int64),
        ("prior_mean", np.float64),  # on the ability scale
        ("prior_sd", np.float64),
        ("scales_apart", np.bool_),  # each of its scales had a prior of its own, and borrowed nothing from the others
        ("finished_at", np.float64),  # NaN in a file
    ]
)
_ANSWER = np.dtype(
    [("person", np.int32), ("item", np.int32), ("answer", np.int8), ("scored", np.bool_), ("choice", np.int32)]
)
NO_CHOICE = -1


@dataclass(frozen=True, eq=False)
class Cohort:
    """Each session counts as one examinee. Nothing here is a data frame, so it can be sent to another process."""

    config: Config
    items: list[Item]
    """The bank as it stands."""
    examinees: Records
    """`EXAMINEE` rows."""
    responses: Responses
    """Its persons are the examinees, and its items the bank's. A timeout is a skip, and `scored` is filled in."""
    choices: Ints
    """For each response, the place in `options` of the option that was picked, or `NO_CHOICE`."""
    options: list[str]
    compliance: Compliance
    groups: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """For each way of grouping, every examinee's value, which is empty if it is not known."""
    scales: Mapping[str, Floats] = field(default_factory=dict)
    """For each of several scales, (examinees, 2): the scores and their errors."""
    scale_priors: Mapping[str, Floats] = field(default_factory=dict)
    """Likewise, the priors' means and SDs on the ability scale. A scale that is not here has the sessions' own."""
    declined: Ints | None = None
    """For each item, how many examinees with a score declined it. These are not in `responses`. None if not known."""
    still_open: int = 0
    other_scale: int = 0
    """How many sessions were reported under other score settings or cut scores than the test has now."""

    def priors(self, scale: str = "") -> Floats:
        """(examinees, 2): the mean and SD of each one's prior, on one of several scales or for the whole session."""
        if scale in self.scale_priors:
            return self.scale_priors[scale]
        return np.column_stack([self.examinees["prior_mean"], self.examinees["prior_sd"]])


def logged_cohort(log: Log, progress: Progress | None = None) -> Cohort:
    """The closed sessions of a test, archived ones included, each with the result in force."""
    log.check_archive()
    gatherer = _Gatherer()
    for batch in log.batches(progress=progress):
        gatherer.add(batch, log.version_history)
    return gatherer.cohort(log.version_history)


class _Gatherer:
    """Keeps of each batch of sessions only the arrays that the report needs."""

    def __init__(self) -> None:
        self._persons: list[str] = []
        self._examinees: list[tuple[float, ...]] = []
        self._answers = [np.zeros(0, _ANSWER)]
        self._options: dict[str, int] = {}
        self._groups: list[Mapping[str, str]] = []
        self._scales = defaultdict[str, list[tuple[float, float]]](list)
        self._scale_priors = defaultdict[str, list[tuple[float, float]]](list)
        self._versions: list[int] = []
        self._compliance = Compliance()
        self._declined: list[int] = []
        self._still_open = 0

    def add(self, histories: Sequence[History], version_history: VersionHistory) -> None:
        answers = []
        for history in histories:
            if history.closing is None:
                self._still_open += 1
                continue
            result = result_of(history, version_history)
            outdated = reshaped(history, version_history.pool)
            responses = [each for each in result.responses if each.item not in outdated]
            for response in (each for each in responses if not each.declined):
                answer = SKIP if response.answer is None or response.timeout else response.answer
                number = version_history.pool.numbers[response.item]
                answers.append((len(self._persons), number, answer, response.scored, self._option(response.choice)))
            if result.score is not None:
                self._declined += [version_history.pool.numbers[each.item] for each in responses if each.declined]
            self._add_examinee(history, result)
            self._compliance.add_logged(history, version_history)
        self._answers.append(np.array(answers, _ANSWER))

    def cohort(self, version_history: VersionHistory) -> Cohort:
        config, items = version_history.configs[-1], version_history.items()
        answers = np.concatenate(self._answers)
        responses = Responses(
            persons=self._persons,
            items=[item.id for item in items],
            person=answers["person"].copy(),
            item=answers["item"].copy(),
            answer=answers["answer"].copy(),
            seconds=np.full(len(answers), nan),
            time_limit=np.full(len(answers), inf),
            scored=answers["scored"].copy(),
        )
        names = sorted({name for groups in self._groups for name in groups})
        reporting = [_reporting(each) for each in version_history.configs]
        return Cohort(
            config=config,
            items=items,
            examinees=np.array(self._examinees, EXAMINEE),
            responses=responses,
            choices=answers["choice"].astype(np.int64),
            options=list(self._options),
            compliance=self._compliance.finished(),
            groups={name: [groups.get(name, "") for groups in self._groups] for name in names},
            scales={name: np.array(scores, np.float64) for name, scores in self._scales.items()},
            scale_priors={name: np.array(priors, np.float64) for name, priors in self._scale_priors.items()},
            declined=np.bincount(np.array(self._declined, np.int64), minlength=len(items)),
            still_open=self._still_open,
            other_scale=sum(reporting[version] != reporting[-1] for version in self._versions),
        )

    def _add_examinee(self, history: History, result: Result) -> None:
        figures = (nan if value is None else value for value in (result.score, result.score_error, result.level))
        conditions = history.conditions
        prior = conditions.prior_mean, conditions.prior_sd
        apart = bool(conditions.scale_priors)
        validity = VALIDITIES.index(result.validity)
        self._examinees.append((*figures, validity, result.attempt, *prior, apart, result.finished_at or nan))
        self._persons.append(result.person)
        self._groups.append(result.groups)
        self._versions.append(result.version)
        for place, (name, scale) in enumerate(result.scales.items()):
            self._scale_priors[name].append(conditions.scale_priors[place] if apart else prior)
            self._scales[name].append((nan if scale.score is None else scale.score, scale.score_error or nan))

    def _option(self, choice: str | None) -> int:
        return NO_CHOICE if choice is None else self._options.setdefault(choice, len(self._options))


def _reporting(config: Config) -> tuple[object, ...]:
    return config.score.slope, config.score.intercept, config.stop.cut_scores
