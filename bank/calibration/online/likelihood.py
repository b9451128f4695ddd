"""One response's score and information for a pretest item, integrated over its examinee's posterior.

The information is what the response would give at a known ability, less what not knowing it loses (Louis, 1982). Both
are in the coordinates in which the model is linear: x = slope·(θ − centre) + intercept, with the prior's mean
difficulty for the centre. Both kernels add to `gradient` and to the estimate's `information`.
"""

from tempocat.bank.ability.posterior import HERMITE_POINTS
from tempocat.bank.calibration.online.state import DIFFICULTY, LOG_SLOPE, OFFSETS, parameter_count
from tempocat.bank.models.at_abilities import factors_at
from tempocat.bank.models.design import offset_scores
from tempocat.compiled import Floats, Record, Records, kernel
from tempocat.compiled.lanes import filled, maximum, padded, total


@kernel
def add_responses(estimate: Record, item: Record, observations: Records, gradient: Floats) -> None:
    """For an item without offsets. The lanes hold the points of an examinee's quadrature.

    Sums are named by the slope (a), the intercept (c) and the time's shift (k).
    """
    weight = estimate.time_weight
    points = padded(HERMITE_POINTS)
    aa = ac = cc = ak = ck = kk = filled(0.0)
    for seen in observations:
        abilities = seen.mean + seen.sd * points
        accuracy, time = factors_at(item, seen.category, seen.residual, abilities, len(HERMITE_POINTS))
        shares = padded(seen.weights) * maximum(accuracy.density * time.density, 1e-200)
        shares *= 1.0 / total(shares)
        centred = abilities - estimate.prior_mean[DIFFICULTY]
        by_x = accuracy.score + weight * time.score
        score = total(shares * by_x * centred), total(shares * by_x), total(shares * time.score)
        for row in range(OFFSETS):
            gradient[row] += score[row]
            for column in range(OFFSETS):
                estimate.information[row, column] += score[row] * score[column]
        both = shares * (accuracy.information + weight * weight * time.information - by_x * by_x)
        cross = shares * (weight * time.information - by_x * time.score)
        aa += both * centred * centred
        ac += both * centred
        cc += both
        ak += cross * centred
        ck += cross
        kk += shares * (time.information - time.score * time.score)
    second = ((aa, ac, ak), (ac, cc, ck), (ak, ck, kk))
    for row in range(OFFSETS):
        for column in range(OFFSETS):
            estimate.information[row, column] += total(second[row][column])


@kernel
def add_partial_credit(estimate: Record, item: Record, seen: Record, gradient: Floats, scratch: Floats) -> None:
    """For an item with offsets. `scratch` is (3, parameters, parameters)."""
    size = parameter_count(item)
    scratch[:] = 0.0
    scores = scratch[0]  # by category, and then by parameter
    second = scratch[1]
    chances = scratch[2, 0]
    score = scratch[2, 1]
    mass = 0.0
    for point in range(len(HERMITE_POINTS)):
        ability = seen.mean + seen.sd * HERMITE_POINTS[point]
        offset_scores(item, ability, chances, scores[:, DIFFICULTY], scores[:, OFFSETS:])
        share = seen.weights[point] * max(chances[seen.category], 1e-200)
        mass += share
        for category in range(item.categories):
            scores[category, LOG_SLOPE] = scores[category, DIFFICULTY] * (ability - estimate.prior_mean[DIFFICULTY])
            weight = share * (chances[category] - (category == seen.category))
            for row in range(size):
                for column in range(size):
                    second[row, column] += weight * scores[category, row] * scores[category, column]
        for row in range(size):
            score[row] += share * scores[seen.category, row]
    for row in range(size):
        gradient[row] += score[row] / mass
        for column in range(size):
            estimate.information[row, column] += (second[row, column] + score[row] * score[column] / mass) / mass
