"""The fewest responses that calibrate an item, by Fisher information with its parameters and the abilities known.

With a free choice of examinees, each item has its own best design. In a live stream every examinee answers, so the
designs must add up to the population, and those in the tails are scarce. Each ability then has a price, which rises
until demand meets supply. Designs are found by the multiplicative algorithm, under those prices.
"""

import numpy as np
from scipy.special import expit, softmax
from scipy.stats import norm, qmc

from benchmarks.measure import print_table
from tempocat.bank.calibration.online.state import spread
from tempocat.compiled import Floats
from tempocat.engine.config.schema import Pretest

ABILITIES = np.linspace(-4, 4, 41)
POPULATION = softmax(-(ABILITIES**2) / 2)
_STEP = 1e-5


def chances(model: str, point: Floats) -> Floats:
    """(abilities, categories), at a `point` of log a and the steps."""
    x = np.exp(point[0]) * (ABILITIES[:, None] - point[1:])
    if model == "GRM":
        return -np.diff(expit(x), prepend=1, append=0)
    return np.asarray(softmax(np.pad(x.cumsum(axis=1), ((0, 0), (1, 0))), axis=1))


def information(model: str, point: Floats) -> Floats:
    """(abilities, parameters, parameters): that of one response."""
    if model == "SRT":
        x = np.exp(point[0]) * (ABILITIES - point[1])
        gradient = np.column_stack([x, np.full_like(x, -np.exp(point[0]))])
        return np.asarray(np.einsum("t,ti,tj->tij", x**-2 - np.sinh(x) ** -2, gradient, gradient))
    moves = _STEP * np.eye(len(point))
    slopes = np.array([chances(model, point + move) - chances(model, point - move) for move in moves]) / (2 * _STEP)
    return np.asarray(np.einsum("itk,jtk,tk->tij", slopes, slopes, 1 / np.maximum(chances(model, point), 1e-12)))


def limits(model: str, steps: int) -> list[float]:
    """The geometric mean of the responses that reach the cutoff: by free choice, in a stream, and at random."""
    settings, generator = Pretest(), np.random.default_rng(0)
    uniform = qmc.Sobol(2, seed=1).random(256)
    slopes = 0.5 + 2 * uniform[:, :1]
    locations = generator.uniform(0.5, 1.0, (len(slopes), steps)).cumsum(axis=1)
    locations += norm.ppf(uniform[:, 1:]) - locations.mean(axis=1, keepdims=True)
    each = np.array([information(model, point) for point in np.hstack([np.log(slopes), locations])])
    weights = np.hstack([np.ones_like(slopes), np.repeat(spread(settings.nu) * slopes**2 / steps, steps, axis=1)])

    def responses(rounds: int, price_rate: float) -> float:
        designs, prices = np.tile(POPULATION, (len(slopes), 1)), np.ones(len(ABILITIES))
        covariance = np.linalg.inv(np.einsum("nt,ntij->nij", designs, each))
        for _ in range(rounds):
            falls = np.einsum("ntij,nij->nt", each, covariance * weights[:, None] @ covariance)
            designs *= (falls / prices) ** 0.7
            designs /= designs.sum(axis=1, keepdims=True)
            prices *= (designs.mean(axis=0) / POPULATION) ** price_rate
            covariance = np.linalg.inv(np.einsum("nt,ntij->nij", designs, each))
        return float(np.exp(np.log(np.einsum("ni,nii->n", weights, covariance)).mean()) / settings.cutoff)

    return [responses(300, 0.0), responses(300, 0.1), responses(0, 0.0)]


def main() -> None:
    models = {"SRT": 1, "2PL": 1, "GRM": 4, "GPCM": 4}
    print_table(
        "Responses for a mean log criterion at the cutoff, by Fisher information",
        ["Items", "Any examinees", "A stream's examinees", "Random routing"],
        ([model, *(f"{each:.0f}" for each in limits(model, steps))] for model, steps in models.items()),
    )


if __name__ == "__main__":
    main()
