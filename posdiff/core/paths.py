"""The path through all elements whose joins score most."""

import numpy as np

from posdiff.core.sets import Floats, Ints


def best_path(scores: Floats) -> Ints:
    """The elements, first to last. `scores[i, j]` is for j coming straight after i.

    One more node closes the path into a tour. Integer programming finds the best cover by cycles, and each cycle that
    is not the whole tour is then forbidden (Dantzig, Fulkerson and Johnson, 1954).
    """
    from scipy.optimize import LinearConstraint, milp
    from scipy.sparse import coo_array, vstack
    from scipy.sparse.csgraph import connected_components

    nodes = len(scores) + 1
    first, second = np.nonzero(~np.eye(nodes, dtype=bool))
    joins, costs = np.arange(len(first)), -np.pad(scores, (0, 1))[first, second]
    ends = vstack([coo_array((np.ones(len(joins)), (end, joins))) for end in (first, second)])
    constraints = [LinearConstraint(ends, 1, 1)]
    while True:
        is_taken = milp(costs, integrality=1, bounds=(0, 1), constraints=constraints).x > 1 / 2
        count, cycle = connected_components(coo_array((np.ones(nodes), (first[is_taken], second[is_taken]))))
        if count == 1:
            break
        inside = np.flatnonzero(cycle[first] == cycle[second])
        within = coo_array((np.ones(len(inside)), (cycle[first[inside]], inside)), (count, len(joins)))
        constraints.append(LinearConstraint(within, ub=np.bincount(cycle) - 1))
    following, path = second[is_taken], [nodes - 1]
    for _ in range(nodes - 1):
        path.append(following[path[-1]])
    return np.array(path[1:])
