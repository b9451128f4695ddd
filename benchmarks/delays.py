"""What a tampered browser gains by claiming delays that never happened, on the same examinees and draws."""

import numpy as np

from tempocat import Item, SessionManager
from tempocat.engine.config.schema import Config, Exam
from tempocat.service.pages.delays import LEAST_DELAY, allowance, timing
from tests.support.exams import reply

PEOPLE, LIMIT = 1000, 30.0
CLAIMS = {
    "never": lambda right, seconds: False,
    "always": lambda right, seconds: True,
    "on answers that take over half the limit": lambda right, seconds: seconds > LIMIT / 2,
    "on slow right answers": lambda right, seconds: right and seconds > 2 * LIMIT / 3,
    "on slow right answers and fast misses, as if it knew the key": lambda right, seconds: (
        seconds > 2 * LIMIT / 3 if right else seconds < LIMIT / 3
    ),
}


def score(exam: SessionManager, person: int, name: str) -> float:
    generator = np.random.default_rng(person)
    ability, step = generator.normal(), exam.start(f"{person} {name}")
    while step.item:
        item = exam.item(step.item.id)
        right, seconds = reply(item, ability, generator)
        allowed = allowance(exam.load_session(step.session), exam.config.sessions)
        claims = allowed and CLAIMS[name](right, seconds)
        seconds, delay = timing(seconds + LEAST_DELAY + 0.01 if claims else seconds, seconds, LIMIT, allowed)
        step = exam.respond(step.session, item.id, right, seconds, delay=delay)
    return exam.result(step.session).score


def main() -> None:
    generator = np.random.default_rng(0)
    items = [Item(f"i{n}", generator.uniform(0.5, 2.5), generator.normal(), LIMIT) for n in range(300)]
    config = Config.model_validate({"name": "delays", "time": {"weight": "fixed"}, "monitor": {"enabled": False}})
    with SessionManager.open(Exam(config, items), "memory", background=False) as exam:
        scores = {name: np.array([score(exam, person, name) for person in range(PEOPLE)]) for name in CLAIMS}
    for name in list(CLAIMS)[1:]:
        gains = scores[name] - scores["never"]
        print(f"Claims {name}: {gains.mean():+.3f} ± {gains.std() / PEOPLE**0.5:.3f} SD")


if __name__ == "__main__":
    main()
