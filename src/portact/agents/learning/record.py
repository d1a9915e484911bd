"""`ScoredRecord`: how guesses compared with the agent, and which are sure enough to serve."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from portact.agents.learning.weights import Floats

_WINDOW = 1_500
_REFIT_SHARE = 0.01  # Of the record's length: how many new checks make it worth fitting again.
_MOST_FOR_ONE_GUESS = 3  # Times the allowed error. Many safe guesses must not excuse a risky one.
_NEIGHBOURS = 50
_RIDGE = 1.0


class ScoredRecord:
    """The latest checks with the evidence for each guess, from which it finds the guesses that can be served.

    A logistic model turns the evidence into a score. The threshold is the lowest score at which both the
    counted and the predicted error, over all checks from there up, are within the bound.
    """

    def __init__(self, precision: float) -> None:
        self._allowed_error = 1 - precision
        self._checks: Floats = np.zeros((0, 0))  # Each row is the evidence, the outcome and the weight.
        self._new: list[list[float]] = []
        self._coefficients: Floats | None = None
        self._threshold = math.inf

    @property
    def is_proven(self) -> bool:
        """Whether any score is high enough."""
        return self._threshold < math.inf

    def is_sure(self, evidence: Sequence[float]) -> bool:
        """Whether a guess with this evidence may be served."""
        return self._coefficients is not None and float(self._coefficients.dot(evidence)) >= self._threshold

    def add(self, evidence: Sequence[float], is_right: bool, weight: float) -> None:
        """Count one check. The first item of the evidence is the models' own log odds."""
        self._new.append([*evidence, is_right, weight])
        if len(self._new) > _REFIT_SHARE * len(self._checks):
            self._checks = np.vstack([self._checks.reshape(-1, len(evidence) + 2), self._new])[-_WINDOW:]
            self._new = []
            self._refit()

    def _refit(self) -> None:
        evidence, is_right, weights = self._checks[:, :-2], self._checks[:, -2], self._checks[:, -1]
        self._coefficients = _fit_logistic(evidence, is_right, self._coefficients)
        scores = evidence @ self._coefficients
        order = np.argsort(-scores)
        scores, is_right, weights = scores[order], is_right[order], _smoothed(weights[order])
        allowed = self._allowed_error * np.cumsum(weights)
        counted = np.cumsum(weights * (1 - is_right))
        risks = _sigmoid(-scores)
        is_likely = np.cumsum(weights * risks) <= allowed
        is_likely &= risks <= _MOST_FOR_ONE_GUESS * self._allowed_error
        is_enough = np.arange(1, len(scores) + 1) * self._allowed_error >= 1 - 1e-6
        passing = scores[is_enough & is_likely & (counted <= allowed)]
        self._threshold = float(passing[-1]) if len(passing) else math.inf


def _fit_logistic(evidence: Floats, outcomes: Floats, start: Floats | None) -> Floats:
    """Newton's method from the last fit, drawn towards taking the first column at its word."""
    prior = np.eye(evidence.shape[1])[0]
    coefficients = prior if start is None else start
    for _ in range(3):
        chances = _sigmoid(evidence @ coefficients)
        gradient = evidence.T @ (chances - outcomes) + _RIDGE * (coefficients - prior)
        curvature = (evidence.T * (chances * (1 - chances))) @ evidence + _RIDGE * np.eye(len(prior))
        step = np.linalg.solve(curvature, gradient)
        coefficients = coefficients - step / max(1.0, np.abs(evidence @ step).max() / 2)  # Never overshoot.
    return coefficients


def _smoothed(weights: Floats) -> Floats:
    """Each weight as the mean of its neighbours'.

    Guesses of about the same score are as likely to be wrong, whether or not they were audits. Letting them
    count alike keeps one unlucky audit from using up all the allowed error.
    """
    window = np.ones(2 * _NEIGHBOURS + 1)
    totals, counts = (np.convolve(each, window) for each in (weights, np.ones_like(weights)))
    means: Floats = (totals / counts)[_NEIGHBOURS:-_NEIGHBOURS]
    return means


def _sigmoid(scores: Floats) -> Floats:
    chances: Floats = 1 / (1 + np.exp(-np.clip(scores, -30, 30)))
    return chances
