"""A generated arithmetic test on a throwaway store, for anyone at this machine to take in a browser."""

import secrets
import time
from collections.abc import Callable

import numpy as np
from fastapi import APIRouter
from fastapi.responses import RedirectResponse

from tempocat.bank.items import Item, Status
from tempocat.bank.models import parameters
from tempocat.engine.config.schema import Config, Exam
from tempocat.engine.live.manager import SessionManager
from tempocat.service.routes.examinee import Invite, invitation
from tempocat.service.server import launch
from tempocat.service.server.worker import WorkerConfig
from tempocat.service.tokens import Role, TokenVerifier, stored_verifier
from tempocat.simulations.examinees import examinees
from tempocat.simulations.sandbox import take_test

_CONFIG = {
    "name": "Mental arithmetic",
    "stop": {"max_items": 10},
    "pretest": {"per_session": 2, "promote": "manual", "at_a_time": 4},
    "exposure": {"max_rate": 0.3},
    "time": {"weight": "fixed"},
    "score": {"slope": 15, "intercept": 100, "decimals": 0},
}
_KINDS = (  # a difficulty, which is a guess; the sign; and the ranges of the two numbers
    (-2.6, "+", (2, 10), (2, 10)),
    (-1.9, "−", (11, 20), (2, 10)),
    (-1.3, "×", (3, 10), (3, 10)),
    (-0.7, "+", (15, 90), (15, 90)),
    (-0.2, "−", (51, 100), (13, 50)),
    (0.3, "×", (13, 40), (3, 10)),
    (0.8, "+", (130, 900), (130, 900)),
    (1.3, "−", (510, 1000), (130, 500)),
    (1.9, "×", (13, 30), (12, 20)),
    (2.6, "×", (31, 100), (23, 100)),
)
_PER_KIND, _NEW_ITEMS, _MOST_EXAMINEES, _LIMIT = 16, 8, 1000, 20.0


def serve_demo(port: int = 8000, seed: int = 1, say: Callable[[str], object] = print) -> None:
    """Serve on loopback until interrupted. Generated examinees go first, to give the dashboard something to show."""
    generator = np.random.default_rng(seed)
    truth = arithmetic(generator)
    new = set(generator.choice(len(truth), _NEW_ITEMS, replace=False).tolist())
    bank = [
        Item(item.id, time_limit=_LIMIT, attributes=item.attributes) if number in new else item
        for number, item in enumerate(truth)
    ]
    exam = Exam(Config.model_validate(_CONFIG | {"seed": seed}), bank)
    with launch.listen(launch.LOOPBACK, port) as listener, SessionManager.open(exam, "memory") as manager:
        crowd = _fill(manager, truth, generator)
        verifier, tokens = stored_verifier(manager.shared_values(), exam.config.name, {})
        url = launch.url_of(listener)
        say(f"Take the test at {url}/")
        say(f"Watch it at {url}/dashboard#{tokens[Role.ADMIN]}")
        say(f"{crowd} generated examinees have gone before you. Ctrl+C stops the demo, and nothing is kept.")
        door = _door(verifier, tokens[Role.DELIVERY])
        launch.run(listener, WorkerConfig(lambda: manager, verifier, show_scores=True, quiet=True, routers=[door]))


def arithmetic(generator: np.random.Generator) -> list[Item]:
    """Sums with four options each, from 3 + 4 to 87 × 64."""
    items: list[Item] = []
    for difficulty, sign, first, second in _KINDS:
        pairs = [(left, right) for left in range(*first) for right in range(*second)]
        for left, right in (pairs[at] for at in generator.choice(len(pairs), _PER_KIND, replace=False)):
            key = {"+": left + right, "−": left - right, "×": left * right}[sign]
            step = 10 if key > 40 else 1  # so that the last digit does not give the answer away
            lowest = key - step * int(generator.integers(min(4, (key - 1) // step + 1)))
            options = "|".join(str(lowest + step * place) for place in range(4))
            shown = {"prompt": f"{left} {sign} {right}", "options": options, "key": str(key)}
            slope = generator.uniform(1.2, 2.0)
            location = generator.normal(difficulty, 0.2)
            items.append(Item(f"sum-{len(items) + 1:03}", slope, location, _LIMIT, attributes=shown))
    return items


def _fill(manager: SessionManager, truth: list[Item], generator: np.random.Generator) -> int:
    """Test generated examinees until a new item awaits approval, and say how many that took."""
    true = parameters(truth)
    count = 0
    for count, examinee in enumerate(examinees(generator.normal(size=_MOST_EXAMINEES), generator), 1):
        take_test(manager, f"generated-{count}", examinee, true)
        if count % 10 == 0:
            manager.tend()
            if any(item.status is Status.CALIBRATED for item in manager.items()):
                break
    return count


def _door(verifier: TokenVerifier, delivery_token: str) -> APIRouter:
    router = APIRouter(include_in_schema=False)

    @router.get("/")
    async def enter() -> RedirectResponse:
        guest = Invite.model_validate({"person": f"guest-{secrets.token_hex(4)}"})
        return RedirectResponse(invitation(verifier, guest.claims(time.time()), delivery_token).link)

    return router
