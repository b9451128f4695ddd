"""One response's score and information for a pretest item, integrated over its examinee's posterior.

The information is what the response would give at a known ability, less what not knowing it loses (Louis, 1982). Both
are in the coordinates in which the model is linear: x = slope·(θ − centre) + intercept, with the prior's mean
difficulty for the centre. Both kernels add to `gradient` and to the estimate's `information`.
"""

from math import isnan

from tempocat.bank.ability.posterior import HERMITE_POINTS
from tempocat.bank.calibration.online.state import DIFFICULTY, LOG_SLOPE, OFFSETS, parameter_count
from tempocat.bank.models import information_parts, probability_and_slope, time_density, time_score
from tempocat.bank.models.design import offset_scores
from tempocat.compiled import Floats, Record, kernel


@kernel
def add_response(estimate: Record, item: Record, seen: Record, gradient: Floats) -> None:
    """For an item without offsets. Sums are named by the slope (a), the intercept (c) and the time's shift (k)."""
    weight = estimate.time_weight
    timed = not isnan(seen.residual)
    total = a = c = k = aa = ac = cc = ak = ck = kk = 0.0
    for point in range(len(HERMITE_POINTS)):
        ability = seen.mean + seen.sd * HERMITE_POINTS[point]
        density, by_x = probability_and_slope(item, seen.category, ability)
        on_x, on_y = information_parts(item, ability)
        by_y = 0.0
        if timed:
            density *= time_density(item, seen.category, seen.residual, ability)
            by_y = time_score(item, seen.category, seen.residual, ability)
        on_y *= timed
        by_x += weight * by_y
        share = seen.weights[point] * max(density, 1e-200)
        centred = ability - estimate.prior_mean[DIFFICULTY]
        both = on_x + weight * weight * on_y - by_x * by_x
        cross = weight * on_y - by_x * by_y
        total += share
        a += share * by_x * centred
        c += share * by_x
        k += share * by_y
        aa += share * both * centred * centred
        ac += share * both * centred
        cc += share * both
        ak += share * cross * centred
        ck += share * cross
        kk += share * (on_y - by_y * by_y)
    score = (a / total, c / total, k / total)
    second = ((aa, ac, ak), (ac, cc, ck), (ak, ck, kk))
    for row in range(OFFSETS):
        gradient[row] += score[row]
        for column in range(OFFSETS):
            estimate.information[row, column] += second[row][column] / total + score[row] * score[column]


@kernel
def add_partial_credit(estimate: Record, item: Record, seen: Record, gradient: Floats, scratch: Floats) -> None:
    """For an item with offsets. `scratch` is (3, parameters, parameters)."""
    size = parameter_count(item)
    scratch[:] = 0.0
    scores = scratch[0]  # by category, and then by parameter
    second = scratch[1]
    chances = scratch[2, 0]
    score = scratch[2, 1]
    total = 0.0
    for point in range(len(HERMITE_POINTS)):
        ability = seen.mean + seen.sd * HERMITE_POINTS[point]
        offset_scores(item, ability, chances, scores[:, DIFFICULTY], scores[:, OFFSETS:])
        share = seen.weights[point] * max(chances[seen.category], 1e-200)
        total += share
        for category in range(item.categories):
            scores[category, LOG_SLOPE] = scores[category, DIFFICULTY] * (ability - estimate.prior_mean[DIFFICULTY])
            weight = share * (chances[category] - (category == seen.category))
            for row in range(size):
                for column in range(size):
                    second[row, column] += weight * scores[category, row] * scores[category, column]
        for row in range(size):
            score[row] += share * scores[seen.category, row]
    for row in range(size):
        gradient[row] += score[row] / total
        for column in range(size):
            estimate.information[row, column] += (second[row, column] + score[row] * score[column] / total) / total
