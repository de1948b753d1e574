"""A language model chooses among the best orders of another method."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any, Protocol

import numpy as np
from scipy.special import logsumexp

from posdiff.core.assignment import pinned_orders
from posdiff.core.calibration import chances, factor
from posdiff.core.limits import MAX_ORDERS
from posdiff.core.method import Frozen, Method
from posdiff.core.sets import Batch, ConfidenceFeatures, ElementSet, Floats, Ints, Ranked, Solution
from posdiff.io import pulse
from posdiff.sequence.likelihood.choice import as_order, chosen
from posdiff.sequence.likelihood.colours import colour_likeness, colour_score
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
        wanted = MAX_ORDERS if self.config.choice == "nearest" else self.config.proposals
        proposed = self.proposer.solve(self.proposer.pack(batch.sets), wanted)
        return [self._rerank(*both, orders) for both in zip(batch.sets, proposed, strict=True)]

    def log_odds(self, given: ElementSet, solution: Solution, rival: Ints) -> float:
        """The solution's `scores` are the proposer's. A proposer that has none is left out of it."""
        score = 0.0 if solution.scores is None else super().log_odds(given, solution, rival) or 0
        priors = self._priors(given, [Ranked(rival, score), Ranked(solution.slots, 0.0)])
        theirs, ours = self._likelihoods(texts_of(given), list(priors)) + list(priors.values())
        return float(theirs - ours)

    def _rerank(self, given: ElementSet, proposed: Solution, orders: int) -> Solution:
        pulse.beat()
        if len(given) == 1:
            return replace(proposed, alternatives=proposed.alternatives[:orders])
        texts, ranked = texts_of(given), pinned_orders(proposed.alternatives, given)
        priors = self._priors(given, ranked)
        best_first = sorted(priors, key=lambda order: -priors[order]) if self.config.colours else list(priors)
        if len(kept := self._affordable(texts, best_first[: self.config.proposals])) > 1:
            best = self._chosen(texts, priors, kept, orders)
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

    def _chosen(self, texts: Mapping[int, str], priors: dict[Order, float], read: list[Order], orders: int) -> Solution:
        """score = likelihood + prior. For the expected ranks, an unread order has the mean likelihood."""
        likelihoods = self._likelihoods(texts, read)
        scores = {order: value + priors[order] for order, value in zip(read, likelihoods.tolist(), strict=True)}
        if self.config.choice == "likeliest":
            return chosen(scores, orders, "likeliest")
        usual = logsumexp(likelihoods, b=1 / len(read))
        unread = {order: usual + prior for order, prior in priors.items() if order not in scores}
        return chosen(scores, orders, "nearest", unread)

    def _priors(self, given: ElementSet, ranked: Sequence[Ranked]) -> dict[Order, float]:
        """prior x the proposer's score + colours x the score of the pictures' colours"""
        priors = {as_order(slots): self.config.prior * score for slots, score in ranked}
        if not self.config.colours:
            return priors
        alike = self.config.colours * colour_likeness(given)
        return {order: prior + colour_score(alike, np.argsort(order)) for order, prior in priors.items()}

    def _likelihoods(self, texts: Mapping[int, str], orders: Sequence[Order]) -> Floats:
        """weight x log-likelihood / tokens of a mean sentence

        Long sentences move the likelihood further, but tell no more of their order.
        """
        if len(texts) < 2:
            return np.zeros(len(orders))
        text = self.scorer.text(list(texts.values()))
        weight = self.config.weight / fmean(map(len, text.followers))
        return weight * np.array(log_likelihoods(self.scorer.reader, text, _of_texts(texts, orders)))


def texts_of(given: ElementSet) -> dict[int, str]:
    """By element: its sentence, or its caption if it has one."""
    texts = (one if isinstance(one, str) else one[1] for one in given.elements)
    return {element: " ".join(text.split("\n")) for element, text in enumerate(texts) if text}


def _of_texts(texts: Mapping[int, str], orders: Sequence[Order]) -> list[Order]:
    number = {element: at for at, element in enumerate(texts)}
    return [tuple(number[element] for element in order if element in number) for order in orders]
