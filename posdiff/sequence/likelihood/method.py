"""A method with no trained weights, which can also re-rank another's best orders."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, Literal

import torch

from posdiff.core.errors import InputError
from posdiff.core.limits import MAX_ORDERS
from posdiff.core.method import Method, MethodConfig, Parts
from posdiff.core.section import setting
from posdiff.core.sets import Batch, ElementSet, Ints, Solution
from posdiff.nn.hardware import chosen_device, has_fast_bf16
from posdiff.sequence.encoders.ends import both_ends, is_paragraph
from posdiff.sequence.encoders.language_model import load_network, load_tokenizer
from posdiff.sequence.likelihood.choice import Choice, as_order, chosen
from posdiff.sequence.likelihood.prefixes import Reader
from posdiff.sequence.likelihood.reranking import Reranking, texts_of
from posdiff.sequence.likelihood.search import Text, beam_search, log_likelihoods, shared_words

_LEAST_TOKENS = 4  # of a sentence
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
    proposals: int = setting(20, "Orders to re-rank.", ge=1, le=MAX_ORDERS)
    work_per_pair: int | None = setting(
        None, "Re-ranking N sentences also reads at most N² times this many tokens, so short texts are quick.", gt=0
    )
    weight: float = setting(
        1.0, "Of the log-likelihood in an order's score. Re-ranking divides it by the tokens of a mean sentence.", gt=0
    )
    prior: float = setting(0.0, "Of the score that the proposing model gave an order.", ge=0)
    colours: float = setting(0.0, "In re-ranking a story, of how far nearby pictures share their colours.", ge=0)
    choice: Choice = setting(
        "likeliest", "Or `nearest` to the expected ranks, which is closer to the truth but less often wholly right."
    )
    precision: Literal["auto", "fp32"] = setting(
        "fp32", "Of the language model; `auto` is bf16 if the hardware has it."
    )

    reads = ("text", "captioned image")

    def build(self, parts: Parts) -> "Likelihood":
        return Likelihood(self, None)

    def restore(self, parts: Parts, weights: Mapping[str, Any], device: Any) -> "Likelihood":
        return Likelihood(self, device)

    def reranking(self, proposer: Method) -> Reranking:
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
        in_bf16 = config.precision == "auto" and has_fast_bf16(self.device)
        return Reader(network.eval().to(self.device), torch.bfloat16 if in_bf16 else torch.float32)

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
            pairs = zip(sentences, found["input_ids"], strict=True)
            cut = (both_ends(ids, limit) if is_paragraph(one) else ids[:limit] for one, ids in pairs)
            return [ids or [tokenizer.unk_token_id or 0] for ids in cut]

        start = [token for token in (tokenizer.bos_token_id, tokenizer.eos_token_id, *end, 0) if token is not None]
        return Text(start[:1], tokens(""), tokens(" "), end)

    def solve(self, batch: Batch, orders: int = 0) -> list[Solution]:
        return [self._search(one, orders) for one in batch.sets]

    def log_odds(self, given: ElementSet, solution: Solution, rival: Ints) -> float:
        both = [as_order(rival), as_order(solution.slots)]
        theirs, ours = log_likelihoods(self.reader, self.text(_all_texts(given)), both)
        return self.config.weight * (theirs - ours)

    def _search(self, given: ElementSet, orders: int) -> Solution:
        config, text = self.config, self.text(sentences := _all_texts(given))
        # The openings and their branches cost what one more beam would.
        fitting = config.work // (config.branches * sum(map(len, text.followers))) - 1
        pinned = {slot: element for element, (slot, _) in given.pins.items()}
        nearness, width = shared_words(sentences), max(1, min(config.beam, fitting))
        found = beam_search(self.reader, text, nearness, pinned, width, config.branches)
        return chosen({order: config.weight * value for order, value in found.items()}, orders, config.choice)


def _all_texts(given: ElementSet) -> list[str]:
    if len(texts := texts_of(given)) < len(given):
        raise InputError("this model needs a caption for every element")
    return list(texts.values())
