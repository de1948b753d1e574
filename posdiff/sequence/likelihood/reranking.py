"""A language model chooses among the best orders of another method."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any, Protocol

import numpy as np

from posdiff.core.assignment import pinned_orders
from posdiff.core.calibration import chances, factor
from posdiff.core.method import Frozen, Method
from posdiff.core.sets import Batch, ConfidenceFeatures, ElementSet, Ints, Solution
from posdiff.sequence.likelihood.choice import as_order, likeliest
from posdiff.sequence.likelihood.prefixes import Reader
from posdiff.sequence.likelihood.search import Order, Text, affordable, log_likelihoods

_CONFIDENCE_PRIOR = (-3.0, 2.0, 2.0, 2.0, 0.0)  # before calibration, each of its three features counts alike


class Scorer(Protocol):
    config: Any

    @property
    def reader(self) -> Reader: ...

    def text(self, sentences: Sequence[str]) -> Text: ...


class Reranking(Method):
    def __init__(self, proposer: Method, scorer: Scorer) -> None:
        self.proposer, self.scorer, self.config = proposer, scorer, scorer.config

    @property
    def device(self) -> Any:
        return self.proposer.device

    def frozen(self) -> list[Frozen]:
        return self.proposer.frozen()

    def solve(self, batch: Batch, orders: int = 0) -> list[Solution]:
        proposed = self.proposer.solve(self.proposer.pack(batch.sets), self.config.proposals)
        return [self._rerank(*both, orders) for both in zip(batch.sets, proposed, strict=True)]

    def log_odds(self, given: ElementSet, solution: Solution, rival: Ints) -> float:
        """The solution's `scores` are the proposer's. A proposer that has none is left out of it."""
        prior = 0.0 if solution.scores is None else self.config.prior * (super().log_odds(given, solution, rival) or 0)
        theirs, ours = self._scores(texts_of(given), {as_order(rival): prior, as_order(solution.slots): 0.0}).values()
        return theirs - ours

    def _rerank(self, given: ElementSet, proposed: Solution, orders: int) -> Solution:
        if len(given) == 1:
            return replace(proposed, alternatives=proposed.alternatives[:orders])
        texts, ranked = texts_of(given), pinned_orders(proposed.alternatives, given)
        priors = {as_order(slots): self.config.prior * score for slots, score in ranked}
        if len(kept := self._affordable(texts, list(priors))) > 1:
            best = likeliest(self._scores(texts, {order: priors[order] for order in kept}), orders)
        else:  # with nothing to choose between, the proposer's ranking stands
            best = Solution.upright(ranked[0].slots, np.ones(len(given)), ranked[:orders])
        # The true order is often not among those read, so their shares are too high. The proposer's doubt tells when.
        factors = [factor(len(given), best.confidence, proposed.confidence, proposed.confidence.mean())]
        features = ConfidenceFeatures("reranked", factors, [_CONFIDENCE_PRIOR])
        confidence = chances(factors, features.prior)
        return replace(best, confidence=confidence, path=proposed.path, scores=proposed.scores, features=features)

    def _affordable(self, texts: Mapping[int, str], orders: list[Order]) -> list[Order]:
        if len(texts) < 2:
            return orders
        work = min(self.config.work, (self.config.work_per_pair or self.config.work) * len(texts) ** 2)
        return orders[: len(affordable(self.scorer.text(list(texts.values())), _of_texts(texts, orders), work))]

    def _scores(self, texts: Mapping[int, str], priors: Mapping[Order, float]) -> dict[Order, float]:
        """score = weight x log-likelihood / tokens of a mean sentence + prior x the proposer's score

        Long sentences move the likelihood further, but tell no more of their order.
        """
        if len(texts) < 2:
            return dict(priors)
        text = self.scorer.text(list(texts.values()))
        weight = self.config.weight / fmean(map(len, text.followers))
        likelihoods = log_likelihoods(self.scorer.reader, text, _of_texts(texts, list(priors)))
        return {order: weight * value + priors[order] for order, value in zip(priors, likelihoods, strict=True)}


def texts_of(given: ElementSet) -> dict[int, str]:
    """By element: its sentence, or its caption if it has one."""
    texts = (one if isinstance(one, str) else one[1] for one in given.elements)
    return {element: " ".join(text.split("\n")) for element, text in enumerate(texts) if text}


def _of_texts(texts: Mapping[int, str], orders: Sequence[Order]) -> list[Order]:
    number = {element: at for at, element in enumerate(texts)}
    return [tuple(number[element] for element in order if element in number) for order in orders]
