"""The posterior of ability, as unnormalised weights on an even grid that moves when it has to.

The trapezoid rule converges geometrically on smooth densities, so the mean and SD are good to about 1e-6 while the
grid is *adequate*: it holds the tails, its spacing is under the posterior's SD, and no item is too steep for it.

A grid starts on the *lattice*, where each item's likelihood is tabulated and an update is one product. When it
becomes inadequate it is moved to lie around the posterior, and from then on likelihoods are evaluated directly.

Evidence from outside the responses, such as other scales, arrives as a *message*: a normal factor on the weights.
"""

from math import exp, inf, isnan, log, sqrt

import numpy as np

from tempocat.bank.models import log_likelihood, normaliser_curve, steepness, time_density_ramp
from tempocat.compiled import Floats, Record, Records, compiled, inline_kernel, kernel
from tempocat.compiled.lanes import WIDTH, Lanes, filled, if_above, load, rounded_product, store, total

NODES = 160
LATTICE_SPACING = 0.08
"""In prior SDs, so that the lattice reaches 6.36 SD each way."""

GRID = np.dtype(
    [
        ("prior_mean", np.float64),
        ("prior_sd", np.float64),
        ("start", np.float64),
        ("spacing", np.float64),
        ("mean", np.float64),
        ("sd", np.float64),
        ("steepest", np.float64),  # the largest `steepness` of the items so far
        ("on_lattice", np.bool_),
        ("message_precision", np.float64),  # the message is exp(shift·θ − precision·θ²/2)
        ("message_shift", np.float64),
        ("padding", np.float64, (6,)),  # so that the weights begin on a cache line
        ("weights", np.float64, (NODES,)),
        ("ramp", np.float64, (NODES,)),  # scratch space
    ],
    align=True,
)
RESPONSE = np.dtype(
    [
        ("item", np.int64),  # a row of the `PARAMETERS` array
        ("answer", np.int64),  # or `SKIP`; that of a reversed item is turned round
        ("seconds", np.float64),  # on the standard clock, without extra time
        ("category", np.int64),
        ("residual", np.float64),
        ("offset", np.float64),  # with several scales, the ability on its item's scale less the one being judged
    ]
)
LEFT_OUT = -1
"""The category of a response that counts towards the length, but is no evidence. No estimator may be given it."""

HERMITE_POINTS, HERMITE_WEIGHTS = np.polynomial.hermite_e.hermegauss(5)
"""Five-point Gauss-Hermite quadrature for a standard normal. The weights are not normalised."""
_HERMITE_RATIOS = HERMITE_WEIGHTS * np.exp(HERMITE_POINTS**2 / 2)

_EDGE_SHARE = 1e-7  # the most that an end node may hold
_STEEPNESS = 0.8  # the most that a logit may rise from node to node: the error is exp(−π²/rise)
_NEGLIGIBLE = 25.0  # log density below the peak at which a new grid ends
_FLOOR = 1e-270  # keeps tails out of the slow subnormal range
_SAFE_EXPONENT = 400.0  # a product of factors that stays within exp(±this) neither overflows nor underflows
_LANES = 16  # terms of a geometric sequence that are computed side by side
_OFFSETS = np.arange(-NODES // 2, NODES // 2, dtype=np.float64)  # of the nodes from the middle
_BITS = (np.arange(WIDTH) >> np.arange(3)[:, None] & 1).astype(np.float64)  # of each lane's number


@inline_kernel
def _geometric(first: float, ratio: float) -> tuple[Lanes, float]:
    """first·ratioⁿ in lane n, and the ratio to the next lanes. Each power is built from the bits of n."""
    terms = filled(first)
    for bit in range(len(_BITS)):
        terms *= if_above(load(_BITS[bit], 0), 0.0, ratio, 1.0)
        ratio *= ratio
    return terms, ratio


@kernel
def begin(grid: Record, prior_mean: float, prior_sd: float, start: float, spacing: float) -> None:
    """Put a normal prior on the lattice that begins at `start`."""
    grid.prior_mean = grid.mean = prior_mean
    grid.prior_sd = grid.sd = prior_sd
    grid.start = start
    grid.spacing = spacing
    grid.steepest = 0.0
    grid.message_precision = grid.message_shift = 0.0
    grid.on_lattice = True
    # A normal density on an even grid is a product of geometric steps, which saves an exp at every node.
    z = (start - prior_mean) / prior_sd
    step = spacing / prior_sd
    weight = exp(-z * z / 2)
    ratio = exp(-z * step - step * step / 2)
    decay = exp(-step * step)
    for node in range(WIDTH):
        grid.weights[node] = weight
        weight *= ratio
        ratio *= decay
    leap = WIDTH * step
    weights = load(grid.weights, 0)
    ratios, decay = _geometric(exp(-z * leap - leap * leap / 2), exp(-step * leap))
    for node in range(WIDTH, NODES, WIDTH):
        weights *= ratios
        ratios *= decay
        store(grid.weights, node, weights)


@kernel
def absorb(grid: Record, item: Record, curves: Floats, first: int, category: int, residual: float) -> None:
    """Multiply in one response, whose item is tabulated from row `first` of `curves`. `update_moments` must follow."""
    if category == LEFT_OUT:
        return
    weights = grid.weights
    chances = curves[first + category]
    grid.steepest = max(grid.steepest, steepness(item))
    if not grid.on_lattice:
        for node in range(NODES):
            weights[node] *= exp(log_likelihood(item, category, residual, grid.start + grid.spacing * node))
    elif isnan(residual):
        for node in range(0, NODES, WIDTH):
            store(weights, node, rounded_product(load(weights, node), load(chances, node)) + _FLOOR)
    else:
        # What the time adds to the tabulated factors is exp(u·z), a geometric sequence along the grid.
        normalisers = curves[first + normaliser_curve(item, category)]
        value, ratio = time_density_ramp(item, category, residual, grid.start, grid.spacing)
        ramp, leap = _geometric(value, ratio)
        for node in range(0, NODES, WIDTH):
            likelihood = load(chances, node) * load(normalisers, node) * ramp
            store(weights, node, rounded_product(load(weights, node), likelihood) + _FLOOR)
            ramp *= leap


@kernel
def set_message(grid: Record, precision: float, shift: float) -> None:
    """Replace the grid's message by exp(shift·θ − precision·θ²/2). `update_moments` must follow.

    A normal density with this precision has its mean at shift/precision. The precision may be 0, or negative as long
    as the prior's outweighs it.
    """
    # The change in the factor's logarithm is slope·n + bend·n²/2, where n counts nodes from the present mean.
    added = precision - grid.message_precision
    slope = (shift - grid.message_shift - added * grid.mean) * grid.spacing
    bend = -added * grid.spacing**2
    grid.message_precision = precision
    grid.message_shift = shift
    first = (grid.start - grid.mean) / grid.spacing
    reach = max(abs(first), abs(first + NODES + _LANES))
    weights = grid.weights
    if reach * (abs(slope) + abs(bend) * reach / 2) > _SAFE_EXPONENT:
        for node in range(NODES):
            weights[node] = weights[node] * exp((first + node) * (slope + bend * (first + node) / 2)) + _FLOOR
        return
    # As in `begin`, geometric steps save an exp at every node. Each lane keeps a factor and its ratio to the next.
    lanes = grid.ramp
    factor = exp(first * (slope + bend * first / 2))
    ratio = exp(slope + bend * (first + 0.5))
    leap = exp(_LANES * (slope + bend * (first + _LANES / 2)))
    decay = exp(bend)
    lane_decay = exp(bend * _LANES)
    for lane in range(_LANES):
        lanes[lane] = factor
        lanes[_LANES + lane] = leap
        factor *= ratio
        ratio *= decay
        leap *= lane_decay
    leap_decay = exp(bend * _LANES**2)
    for block in range(NODES // _LANES):
        for lane in range(_LANES):
            weights[_LANES * block + lane] = weights[_LANES * block + lane] * lanes[lane] + _FLOOR
            lanes[lane] *= lanes[_LANES + lane]
            lanes[_LANES + lane] *= leap_decay


@kernel
def _set_moments(grid: Record) -> bool:
    """Set the mean and SD, and say whether the grid is adequate. Every processor gets the same bits."""
    weights = grid.weights
    masses = first = second = filled(0.0)
    for node in range(0, NODES, WIDTH):
        moment = rounded_product(load(weights, node), load(_OFFSETS, node))
        masses += load(weights, node)
        first += moment
        second += rounded_product(moment, load(_OFFSETS, node))
    mass = total(masses)
    centre = total(first) / mass
    variance = total(second) / mass - centre * centre
    grid.mean = grid.start + grid.spacing * (centre + NODES // 2)
    grid.sd = grid.spacing * sqrt(variance)
    return bool(
        1e-200 < mass < 1e200
        and variance >= 1.0
        and max(weights[0], weights[NODES - 1]) < _EDGE_SHARE * mass
        and grid.steepest * grid.spacing <= _STEEPNESS
    )


@kernel
def _evaluate(grid: Record, items: Records, responses: Records, count: int, timed: bool) -> tuple[int, int]:
    """Evaluate the posterior afresh on the grid, and find the first and last nodes that are not negligible."""
    peak = -inf
    for node in range(NODES):
        ability = grid.start + grid.spacing * node
        log_weight = -(((ability - grid.prior_mean) / grid.prior_sd) ** 2) / 2
        log_weight += ability * (grid.message_shift - grid.message_precision * ability / 2)
        for position in range(count):
            response = responses[position]
            residual = response.residual if timed else np.nan
            if response.category != LEFT_OUT:
                log_weight += log_likelihood(items[response.item], response.category, residual, ability)
        grid.weights[node] = log_weight
        peak = max(peak, log_weight)
    first, last = NODES, 0
    for node in range(NODES):
        if grid.weights[node] > peak - _NEGLIGIBLE:
            first = min(first, node)
            last = node
        grid.weights[node] = exp(grid.weights[node] - peak)
    return first, last


@kernel
def _regrid(grid: Record, items: Records, responses: Records, count: int, timed: bool) -> None:
    """Move the grid until it holds both tails of the posterior, and the posterior covers most of it."""
    low = grid.prior_mean - 10 * grid.prior_sd
    high = grid.prior_mean + 10 * grid.prior_sd
    for _ in range(60):
        grid.start = low
        grid.spacing = (high - low) / (NODES - 1)
        grid.on_lattice = False
        first, last = _evaluate(grid, items, responses, count, timed)
        if first == 0 or last == NODES - 1:
            low, high = low - (high - low) * (first == 0), high + (high - low) * (last == NODES - 1)
        elif last - first < 0.6 * NODES:
            margin = 1 + (last - first) / 10
            low, high = low + grid.spacing * (first - margin), low + grid.spacing * (last + margin)
        else:
            break
    _set_moments(grid)


@inline_kernel
def update_moments(grid: Record, items: Records, responses: Records, count: int, timed: bool) -> None:
    """Set the mean and SD given the first `count` responses, all absorbed already, with their times if `timed`."""
    if not _set_moments(grid):
        _regrid(grid, items, responses, count, timed)


@kernel
def quadrature(grid: Record, weights: Floats) -> None:
    """Fill five weights that integrate over the posterior at mean + SD·`HERMITE_POINTS`, skew included."""
    mass = 0.0
    for point in range(len(HERMITE_POINTS)):
        position = (grid.mean + grid.sd * HERMITE_POINTS[point] - grid.start) / grid.spacing
        node = min(max(round(position), 1), NODES - 2)
        left = log(grid.weights[node - 1] + _FLOOR)
        middle = log(grid.weights[node] + _FLOOR)
        right = log(grid.weights[node + 1] + _FLOOR)
        shift = position - node
        density = exp(middle + shift * (right - left) / 2 + shift * shift * (right - 2 * middle + left) / 2)
        weights[point] = _HERMITE_RATIOS[point] * density
        mass += weights[point]
    for point in range(len(HERMITE_POINTS)):
        weights[point] /= mass


@compiled
def moments(items: Records, responses: Records, prior_mean: float, prior_sd: float) -> tuple[float, float]:
    """The posterior mean and SD given some `RESPONSE` rows, where nothing is tabulated."""
    grids = np.zeros(1, GRID)
    nothing = np.empty((0, NODES))
    grid = grids[0]
    spacing = LATTICE_SPACING * prior_sd
    begin(grid, prior_mean, prior_sd, prior_mean - spacing * (NODES - 1) / 2, spacing)
    grid.on_lattice = False
    for response in responses:
        absorb(grid, items[response.item], nothing, 0, response.category, response.residual)
    update_moments(grid, items, responses, len(responses), True)
    return grids[0].mean, grids[0].sd
