"""CMA-ES from many starts in lockstep, so that each generation is one batch.

The `cma` package runs one descent at a time, and spends far longer on a candidate than a kernel.
"""

import numpy as np

from latentfit.inference.objective import Objective, Sample

SMALLEST_STEP = 1e-7


def descend(
    objective: Objective,
    starts: Sample,
    step: float,
    population: int,
    generations: int,
    rng: np.random.Generator,
) -> Sample:
    """The best point that each descent saw, its start included."""
    count, size = starts.units.shape
    weights = np.log((population + 1) / 2 / np.arange(1, population // 2 + 1))
    weights /= weights.sum()
    # The usual learning rates, from the effective number of parents.
    parents = 1 / (weights**2).sum()
    path_rate = (parents + 2) / (size + parents + 5)
    damping = 1 + path_rate + 2 * max(0, np.sqrt((parents - 1) / (size + 1)) - 1)
    shape_rate = min(0.6, 2 * (parents - 0.75 + 1 / parents) / ((size + 2) ** 2 + parents))
    random_length = np.sqrt(size) * (1 - 1 / (4 * size) + 1 / (21 * size**2))

    best, each = starts.take(np.arange(count)), np.arange(count)
    means, steps = starts.units, np.full(count, step)
    shapes, paths = np.tile(np.eye(size), (count, 1, 1)), np.zeros((count, size))
    for _ in range(generations):
        roots = np.linalg.cholesky(shapes + 1e-12 * np.eye(size))
        moves = rng.standard_normal((count, population, size)) @ roots.mT
        tried = objective.sample((means[:, None] + steps[:, None, None] * moves).reshape(-1, size))
        order = np.argsort(tried.nll.reshape(count, -1), axis=1, kind="stable")

        leaders = tried.take(each * population + order[:, 0])
        improved = leaders.nll < best.nll
        for kept, new in zip(best, leaders, strict=True):
            kept[improved] = new[improved]

        chosen = moves[each[:, None], order[:, : len(weights)]]
        # The mean stays in the cube. On a face, half of the candidates lie exactly on the bound.
        moved = np.clip(means + steps[:, None] * (weights @ chosen), 0.0, 1.0)
        shift = np.linalg.solve(roots, ((moved - means) / steps[:, None])[..., None])[..., 0]
        paths = (1 - path_rate) * paths + np.sqrt(path_rate * (2 - path_rate) * parents) * shift
        shapes = (1 - shape_rate) * shapes + shape_rate * (chosen.mT * weights) @ chosen
        growth = path_rate / damping * (np.linalg.norm(paths, axis=1) / random_length - 1)
        # The step carries the whole scale, so that the shape stays well conditioned.
        scale = np.einsum("kii->k", shapes) / size
        shapes /= scale[:, None, None]
        steps = np.clip(steps * np.sqrt(scale) * np.exp(np.minimum(growth, 1)), SMALLEST_STEP, 0.5)
        means = moved
    return best
