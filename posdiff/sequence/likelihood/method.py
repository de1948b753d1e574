"""A method with no trained weights, which can also re-rank another's best orders."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from statistics import fmean
from typing import Any, Literal

import numpy as np
import torch
from scipy.special import softmax

from posdiff.core.assignment import pinned_orders
from posdiff.core.calibration import chances, factor
from posdiff.core.errors import InputError
from posdiff.core.method import Frozen, Method, MethodConfig, Parts
from posdiff.core.section import setting
from posdiff.core.sets import Batch, ConfidenceFeatures, ElementSet, Ints, Ranked, Solution
from posdiff.nn.hardware import chosen_device
from posdiff.sequence.encoders.language_model import load_network, load_tokenizer
from posdiff.sequence.likelihood.prefixes import Reader
from posdiff.sequence.likelihood.search import Order, Text, affordable, beam_search, log_likelihoods, shared_words

_LEAST_TOKENS = 4  # of a sentence
_CONFIDENCE_PRIOR = (-3.0, 2.0, 2.0, 2.0, 0.0)  # before calibration, each of its three features counts alike
_KEYS = "method.model=FOLDER (or rerank.model, if it re-ranks)"


class LikelihoodConfig(MethodConfig):
    kind: Literal["likelihood"] = "likelihood"
    model: str = setting("HuggingFaceTB/SmolLM2-135M", "A Hugging Face causal language model, or its folder.")
    revision: str = setting("main", "On the Hub.")
    max_tokens: int = setting(64, "Of a sentence; fewer, if the text would not fit the model.", ge=_LEAST_TOKENS)
    work: int = setting(
        16_000, "Tokens to read for one text. The beam narrows, or fewer proposals are read, to fit.", gt=0
    )
    beam: int = setting(
        8, "Prefixes kept, by how much likelier they make their sentences than those usually are.", ge=1
    )
    branches: int = setting(4, "Sentences tried after each prefix: those that share most words with its last.", ge=1)
    proposals: int = setting(20, "Orders to re-rank.", ge=1, le=100)
    work_per_pair: int | None = setting(
        None, "Re-ranking N sentences also reads at most N² times this many tokens, so short texts are quick.", gt=0
    )
    weight: float = setting(
        1.0, "Of the log-likelihood in an order's score. Re-ranking divides it by the tokens of a mean sentence.", gt=0
    )
    prior: float = setting(0.0, "Of the score that the proposing model gave an order.", ge=0)

    reads = ("text",)

    def build(self, parts: Parts) -> "Likelihood":
        return Likelihood(self, None)

    def restore(self, parts: Parts, weights: Mapping[str, Any], device: Any) -> "Likelihood":
        return Likelihood(self, device)

    def reranking(self, proposer: Method) -> "Reranking":
        return Reranking(proposer, Likelihood(self, proposer.device))


class Likelihood(Method):
    def __init__(self, config: LikelihoodConfig, device: Any) -> None:
        self.config, self._device = config, chosen_device(device)
        self.tokenizer = load_tokenizer(config.model, config.revision, _KEYS)

    @property
    def device(self) -> torch.device:
        return self._device

    @cached_property
    def reader(self) -> Reader:
        config = self.config
        network = load_network("AutoModelForCausalLM", config.model, config.revision, _KEYS)
        return Reader(network.eval().to(self.device))

    def text(self, sentences: Sequence[str]) -> Text:
        """Sentences are cut alike, so that the whole fits the model. A line break ends it."""
        tokenizer = self.tokenizer
        end = tokenizer("\n", add_special_tokens=False)["input_ids"]
        positions = getattr(self.reader.network.config, "max_position_embeddings", None) or self.config.work
        limit = min(self.config.max_tokens, (positions - 1 - len(end)) // len(sentences))
        if limit < _LEAST_TOKENS:
            raise InputError(f"{len(sentences)} sentences do not fit the {positions} tokens of '{self.config.model}'")

        def tokens(lead: str) -> list[list[int]]:
            found = tokenizer([lead + one for one in sentences], add_special_tokens=False, split_special_tokens=True)
            return [ids[:limit] or [tokenizer.unk_token_id or 0] for ids in found["input_ids"]]

        start = [token for token in (tokenizer.bos_token_id, tokenizer.eos_token_id, *end, 0) if token is not None]
        return Text(start[:1], tokens(""), tokens(" "), end)

    def solve(self, batch: Batch, orders: int = 0) -> list[Solution]:
        return [self._search(one, orders) for one in batch.sets]

    def log_odds(self, given: ElementSet, solution: Solution, rival: Ints) -> float:
        both = [_as_order(rival), _as_order(solution.slots)]
        theirs, ours = log_likelihoods(self.reader, self.text(list(given.elements)), both)
        return self.config.weight * (theirs - ours)

    def _search(self, given: ElementSet, orders: int) -> Solution:
        config, text = self.config, self.text(list(given.elements))
        # The openings and their branches cost what one more beam would.
        fitting = config.work // (config.branches * sum(map(len, text.followers))) - 1
        pinned = {slot: element for element, (slot, _) in given.pins.items()}
        nearness, width = shared_words(list(given.elements)), max(1, min(config.beam, fitting))
        found = beam_search(self.reader, text, nearness, pinned, width, config.branches)
        return _best({order: config.weight * value for order, value in found.items()}, orders)


class Reranking(Method):
    def __init__(self, proposer: Method, scorer: Likelihood) -> None:
        self.proposer, self.scorer = proposer, scorer

    @property
    def device(self) -> Any:
        return self.proposer.device

    def frozen(self) -> list[Frozen]:
        return self.proposer.frozen()

    def solve(self, batch: Batch, orders: int = 0) -> list[Solution]:
        proposed = self.proposer.solve(self.proposer.pack(batch.sets), self.scorer.config.proposals)
        return [self._rerank(*both, orders) for both in zip(batch.sets, proposed, strict=True)]

    def log_odds(self, given: ElementSet, solution: Solution, rival: Ints) -> float:
        """The solution's `scores` are the proposer's. A proposer that has none is left out of it."""
        prior = (
            0.0
            if solution.scores is None
            else self.scorer.config.prior * (super().log_odds(given, solution, rival) or 0)
        )
        priors = {_as_order(rival): prior, _as_order(solution.slots): 0.0}
        theirs, ours = self._scores(self.scorer.text(list(given.elements)), priors).values()
        return theirs - ours

    def _rerank(self, given: ElementSet, proposed: Solution, orders: int) -> Solution:
        if len(given) == 1:
            return replace(proposed, alternatives=proposed.alternatives[:orders])
        config, text = self.scorer.config, self.scorer.text(list(given.elements))
        ranked = pinned_orders(proposed.alternatives, given)
        priors = {_as_order(slots): config.prior * score for slots, score in ranked}
        work = min(config.work, (config.work_per_pair or config.work) * len(text) ** 2)
        if len(kept := affordable(text, list(priors), work)) > 1:
            best = _best(self._scores(text, {order: priors[order] for order in kept}), orders)
        else:  # with nothing to choose between, the proposer's ranking stands
            best = Solution.upright(ranked[0].slots, np.ones(len(text)), ranked[:orders])
        # The true order is often not among those read, so their shares are too high. The proposer's doubt tells when.
        factors = [factor(len(given), best.confidence, proposed.confidence, proposed.confidence.mean())]
        features = ConfidenceFeatures("reranked", factors, [_CONFIDENCE_PRIOR])
        confidence = chances(factors, features.prior)
        return replace(best, confidence=confidence, path=proposed.path, scores=proposed.scores, features=features)

    def _scores(self, text: Text, priors: Mapping[Order, float]) -> dict[Order, float]:
        """score = weight x log-likelihood / tokens of a mean sentence + prior x the proposer's score

        Long sentences move the likelihood further, but tell no more of their order.
        """
        weight = self.scorer.config.weight / fmean(map(len, text.followers))
        likelihoods = zip(priors, log_likelihoods(self.scorer.reader, text, list(priors)), strict=True)
        return {order: weight * value + priors[order] for order, value in likelihoods}


def _as_order(slots: Ints) -> Order:
    return tuple(slots.argsort().tolist())


def _best(scores: Mapping[Order, float], orders: int) -> Solution:
    """An element's confidence is the share of these scores' softmax that leaves it where the best order has it."""
    ranked = [Ranked(np.argsort(order), scores[order]) for order in sorted(scores, key=scores.__getitem__)[::-1]]
    agrees = np.array([one.slots == ranked[0].slots for one in ranked])
    share = softmax([one.score for one in ranked]) @ agrees
    return Solution.upright(ranked[0].slots, share.clip(max=1), ranked[:orders])
