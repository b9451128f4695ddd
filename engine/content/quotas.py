"""Content rules without a solver: counts that are disjoint or nested, with enemies, includes and excludes.

Such counts form a tree, with the whole test at the root and each item in the smallest group that holds it. A node's
demand is what the test must hold of it in the end: its own items given so far, plus for each child the larger of the
child's minimum and its demand. If each node is sure of enough items, whatever enemies are chosen, then a test can be
completed exactly when no demand is above its maximum. `compile_quotas` proves the first; the kernels keep the second.
"""

from typing import NamedTuple

import numpy as np

from tempocat.compiled import Flags, Floats, Ints, kernel
from tempocat.engine.content.blueprint import Blueprint, Row

DEMAND, OPEN, OPEN_AT_END, HELD = range(4)
SCRATCH_ROWS = 4


class Quotas(NamedTuple):
    """A parent precedes its children. The kernels also take `scratch`: integers, `SCRATCH_ROWS` by the nodes."""

    shortest: int
    parent: Ints
    lower: Ints
    """By test length and node, as is `upper`."""
    upper: Ints
    supply: Ints
    """A node has an item of its own left for as long as it has given fewer than this."""
    node: Ints
    """By item; −1 for one that is excluded."""
    enemy_starts: Ints
    """Item i is in the groups `enemy_groups[enemy_starts[i] : enemy_starts[i + 1]]`, and likewise for the members."""
    enemy_groups: Ints
    member_starts: Ints
    members: Ints

    def allows_all(self) -> bool:
        """Whether any items at all make a valid test, as when each enemy group has one scored item at most."""
        return len(self.parent) == 1 and bool((self.node >= 0).all() and (np.diff(self.member_starts) < 2).all())


def compile_quotas(blueprint: Blueprint, withdrawn: Flags) -> Quotas | None:
    """None if the rules are not of this kind, or if the bank is not provably deep enough for them."""
    content, length = blueprint.content, blueprint.length
    if content.uses_passages or content.order or any(row.weights is not None for row in blueprint.rows):
        return None
    lower, upper = (limit.clip(0, length + 1) for limit in blueprint.limits(np.arange(length + 1)))
    lengths = np.arange(length + 1)[:, None]
    binding = np.array([row.kind != "enemies" for row in blueprint.rows])
    binding &= ((lower > 0) | (upper < lengths)).any(axis=0)
    binding[0] = True
    node = np.zeros(blueprint.size, np.int64)
    for number in np.flatnonzero(upper[length] == 0):
        node[blueprint.rows[number].columns] = -1
    if (tree := _nest(blueprint.rows, np.flatnonzero(binding), node)) is None:
        return None
    rows, parent = tree
    groups = [row.columns for row in blueprint.rows if row.kind == "enemies"]
    sizes = [len(group) for group in groups]
    members = np.concatenate([node[:0], *groups])
    group = np.repeat(np.arange(len(groups)), sizes)
    supply = _supply(np.where(withdrawn, -1, node), len(rows), group, members, length)
    if not _satisfiable(parent, lower[length, rows], upper[length, rows], supply):
        return None
    by_item = np.argsort(members, kind="stable")
    enemies = np.searchsorted(members[by_item], np.arange(blueprint.size + 1)), group[by_item]
    limits = (np.ascontiguousarray(limit[:, rows], np.int64) for limit in (lower, upper))
    return Quotas(blueprint.shortest, parent, *limits, supply, node, *enemies, np.cumsum([0, *sizes]), members)  # type: ignore[call-arg]


def _nest(rows: list[Row], numbers: Ints, node: Ints) -> tuple[list[int], Ints] | None:
    """Each node's row and parent, moving items down `node` from the root. None if two rows cross."""
    members = {int(number): rows[number].columns[node[rows[number].columns] >= 0] for number in numbers}
    order = sorted(members, key=lambda number: -len(members[number]))
    parent = np.zeros(len(order), np.int64)
    for child, number in enumerate(order[1:], 1):
        holders = node[members[number]]
        if (holders != holders[:1]).any():
            return None
        parent[child] = holders.max(initial=0)
        node[members[number]] = child
    return order, parent


def _supply(node: Ints, nodes: int, group: Ints, member: Ints, length: int) -> Ints:
    """How many items each node is sure to be able to give. `group` and `member` list the enemy groups' members.

    A node's reserve is its items that come first, within it, in all of their groups: no two of them are enemies. If a
    group lies within one node and overlaps no other, giving any member merely takes the place of the one in reserve.
    Any other reserve item is at risk, and each item given can cost a node one of those for every group it is in.
    """
    reserve = node >= 0
    at_risk = np.zeros(len(node), np.bool_)
    later = np.ones(len(member), np.bool_)
    later[np.unique(group * (nodes + 1) + node[member], return_index=True)[1]] = False
    reserve[member[later]] = False
    degree = np.bincount(member, minlength=len(node))
    leaky = (node[member] != node[member[np.searchsorted(group, group)]]) | (degree[member] > 1)
    at_risk[member[np.isin(group, group[leaky])]] = True
    losses = np.minimum(np.bincount(node[reserve & at_risk], minlength=nodes), (length - 1) * degree.max(initial=0))
    return np.asarray(np.bincount(node[reserve], minlength=nodes) - losses)


def _satisfiable(parent: Ints, lower: Floats, upper: Floats, supply: Ints) -> bool:
    least = np.zeros(len(parent))
    most = supply.astype(np.float64)
    for node in reversed(range(len(parent))):
        low = max(least[node], lower[node])
        high = min(most[node], upper[node])
        if low > high:
            return False
        least[parent[node]] += low
        most[parent[node]] += high
    return True


@kernel
def mark_allowed(quotas: Quotas, given: Ints, scratch: Ints, allowed: Flags) -> None:
    """Mark the items that may follow `given`: each leaves a valid test of full length, and one is always marked.

    If the test may stop early, the choice is narrowed to the items that lead to the shortest valid test.
    """
    length = len(quotas.lower) - 1
    nodes = len(quotas.parent)
    for node in range(nodes):
        scratch[HELD, node] = 0
    for item in given:
        scratch[HELD, quotas.node[item]] += 1
    _open_nodes(quotas, length, scratch, OPEN_AT_END)
    row = OPEN_AT_END
    for shorter in range(max(len(given) + 1, quotas.shortest), length):
        if _open_nodes(quotas, shorter, scratch, OPEN) and _open_at_both(quotas, scratch):
            row = OPEN
            break
    for item in range(len(quotas.node)):
        allowed[item] = quotas.node[item] >= 0 and scratch[row, quotas.node[item]] > 0
    for item in given:
        allowed[item] = False
        for entry in range(quotas.enemy_starts[item], quotas.enemy_starts[item + 1]):
            group = quotas.enemy_groups[entry]
            for member in range(quotas.member_starts[group], quotas.member_starts[group + 1]):
                allowed[quotas.members[member]] = False


@kernel
def may_stop(quotas: Quotas, given: Ints, scratch: Ints) -> bool:
    """Whether `given` is a valid test as it stands."""
    for node in range(len(quotas.parent)):
        scratch[DEMAND, node] = 0
    for item in given:
        scratch[DEMAND, quotas.node[item]] += 1
    for node in range(len(quotas.parent) - 1, 0, -1):
        if not quotas.lower[len(given), node] <= scratch[DEMAND, node] <= quotas.upper[len(given), node]:
            return False
        scratch[DEMAND, quotas.parent[node]] += scratch[DEMAND, node]
    return True


@kernel
def _open_nodes(quotas: Quotas, length: int, scratch: Ints, row: int) -> bool:
    """Write to `row` which nodes can take another item in a test of `length`. False if no such test is left."""
    nodes = len(quotas.parent)
    possible = True
    for node in range(nodes):
        scratch[DEMAND, node] = scratch[HELD, node]
    for node in range(nodes - 1, -1, -1):
        demand = max(scratch[DEMAND, node], quotas.lower[length, node])
        possible &= demand <= quotas.upper[length, node]
        if node:
            scratch[DEMAND, quotas.parent[node]] += demand
    for node in range(nodes):
        demand = scratch[DEMAND, node]
        parent_has_room = node > 0 and scratch[row, quotas.parent[node]] > 0
        scratch[row, node] = demand < quotas.lower[length, node] or (
            demand < quotas.upper[length, node] and parent_has_room
        )
    return possible


@kernel
def _open_at_both(quotas: Quotas, scratch: Ints) -> bool:
    """Close in `OPEN` what is closed at full length, and tell whether an item is sure to be left."""
    sure = False
    for node in range(len(quotas.parent)):
        scratch[OPEN, node] &= scratch[OPEN_AT_END, node]
        sure |= scratch[OPEN, node] > 0 and scratch[HELD, node] < quotas.supply[node]
    return sure
