"""Confidence as a probability:

    chance = product over the factors of sigmoid(features . weights)

A method gives the features, with rough weights. `fit` finds those that suit one model, which its file then holds.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from posdiff.core.errors import InputError
from posdiff.core.sets import ConfidenceFeatures, Floats, Solution

Weights = Sequence[Sequence[float]]  # by factor and feature
Calibration = Mapping[str, Weights]  # by the kind of the features; "KIND" also serves for a "KIND, CASE" that has none

PLAIN = "plain"  # the features of a method that gives only its confidence
_PLAIN_PRIOR = (0.0, 1.0, 0.0, 0.0)
_PRIOR_STRENGTH = 0.1  # in sets. A few easy ones must not teach a model to be sure of everything.
_LEAST_CHANCE = 1e-6
_BINS = 10


class Observation(NamedTuple):
    features: ConfidenceFeatures
    right: NDArray[np.bool_]  # [elements]


def factor(elements: int, *evidence: ArrayLike) -> Floats:
    """[elements, features]: a constant, the evidence, which may only count in favour, and the log of the set's size."""
    return np.stack(np.broadcast_arrays(np.ones(elements), *evidence, np.log(elements)), 1)


def logit(chance: Floats, least: float = _LEAST_CHANCE) -> Floats:
    chance = np.clip(chance, least, 1 - least, dtype=np.float64)
    return np.log(chance / (1 - chance))


def chances(factors: Sequence[Floats], weights: Weights) -> Floats:
    if [len(row) for row in weights] != [features.shape[1] for features in factors]:
        raise InputError("the model's calibration does not fit its method; run `posdiff calibrate` again")
    return np.exp(-sum(np.logaddexp(0, -features @ row) for features, row in zip(factors, weights, strict=True)))


def confidence_of(features: ConfidenceFeatures, weights: Weights) -> Floats:
    return chances(features.factors, weights).clip(max=features.ceiling)


def calibrated(solution: Solution, calibration: Calibration) -> Solution:
    confidence = solution.confidence
    features = solution.features or ConfidenceFeatures(
        PLAIN, [factor(len(confidence), logit(confidence), logit(confidence.mean()))], [_PLAIN_PRIOR]
    )
    weights = calibration.get(features.kind) or calibration.get(features.kind.partition(",")[0])
    if weights and len(confidence) > 1:
        confidence = confidence_of(features, weights)
    return replace(solution, confidence=confidence, features=features)


def fit(observations: Sequence[Observation]) -> Calibration:
    """The likeliest weights under a normal prior round the rough ones. Each set counts alike, whatever its size."""
    kinds = dict.fromkeys(one.features.kind for one in observations)
    return {kind: _fit([one for one in observations if one.features.kind == kind]) for kind in kinds}


def _fit(observations: Sequence[Observation]) -> Weights:
    from scipy.optimize import minimize

    prior = observations[0].features.prior
    factors = [np.concatenate(parts) for parts in zip(*(one.features.factors for one in observations), strict=True)]
    right = np.concatenate([one.right for one in observations])
    share = np.concatenate([np.full(len(one.right), 1 / len(one.right)) for one in observations])

    def by_factor(flat: Floats) -> Weights:
        return [row.tolist() for row in np.split(flat, np.cumsum([len(row) for row in prior])[:-1])]

    def loss(flat: Floats) -> float:
        likelihood = np.abs(~right - chances(factors, by_factor(flat))) + _LEAST_CHANCE
        return float(_PRIOR_STRENGTH / 2 * np.square(flat - np.concatenate(prior)).sum() - share @ np.log(likelihood))

    free, in_favour = (None, None), (0, None)
    bounds = [bound for row in prior for bound in (free, *[in_favour] * (len(row) - 2), free)]
    return by_factor(minimize(loss, np.concatenate(prior), bounds=bounds).x.round(3))


def calibration_error(confidence: Floats, right: NDArray[np.bool_]) -> float:
    """The expected one: the gap between confidence and accuracy in each tenth of the scale, weighted by its share."""
    bins = np.minimum(confidence * _BINS, _BINS - 1).astype(int)
    return float(np.abs(np.bincount(bins, confidence - right)).sum() / len(right))
