"""BART as the two systems of the Re-BART paper use it: fed with vectors, so that each can add tokens of its own."""

from typing import Any

import torch
from torch import Tensor, nn

from posdiff.core.errors import InputError
from posdiff.sequence.encoders.finetuned import FineTunedConfig, WholeModel, padded


class Bart(WholeModel):
    def __init__(self, config: FineTunedConfig, likes: list[str]) -> None:
        """A token is added for each of `likes`, and starts near that one of BART's, so that it is copied at once."""
        super().__init__(config, decoder=True)
        self.likes = likes
        self.vocabulary = self.network.config.vocab_size  # added tokens are numbered from here
        self.positions = self.network.config.max_position_embeddings
        self.added = nn.Embedding(len(likes), self.width)
        nn.init.normal_(self.added.weight, std=self.network.config.init_std)

    def _trimmed(self, network: Any) -> Any:
        if network.config.model_type != "bart":
            raise InputError(f"this method needs a BART, and '{self.config.model}' is a {network.config.model_type}")
        network.encoder.embed_tokens = network.decoder.embed_tokens = None  # both are `shared`
        return network

    @torch.no_grad()
    def load_pretrained(self) -> None:
        super().load_pretrained()
        tokens = self.language_model.tokenizer(self.likes, add_special_tokens=False)["input_ids"]
        self.added.weight += self.network.shared.weight[[ids[-1] for ids in tokens]]

    def embed(self, ids: Tensor) -> Tensor:
        words = self.network.shared(ids.clamp(max=self.vocabulary - 1))
        return words.where(ids[..., None] < self.vocabulary, self.added((ids - self.vocabulary).clamp(min=0)))

    def token_ids(self, sentences: list[str]) -> list[list[int]]:
        """Cut so that all fit, with a marker each and two tokens to spare. Each starts with a space, as in a text."""
        limit = min(self.config.max_tokens, (self.positions - 2) // len(sentences) - 1)
        if limit < 1:
            raise InputError(f"{len(sentences)} sentences do not fit the {self.positions} tokens that BART reads")
        options = {"add_special_tokens": False, "split_special_tokens": True, "truncation": True, "max_length": limit}
        return self.language_model.tokenizer([f" {sentence}" for sentence in sentences], **options)["input_ids"]

    def encode(self, sources: list[list[int]]) -> tuple[Tensor, Tensor]:
        """The encoder's states, and which of them are not padding."""
        ids = padded(sources, -1, self.language_model.device)
        mask = (ids >= 0).long()
        return self.network.encoder(inputs_embeds=self.embed(ids * mask), attention_mask=mask).last_hidden_state, mask

    def decode(self, ids: Tensor, memory: Tensor, mask: Tensor, cache: Any = None) -> Tensor:
        options = {"inputs_embeds": self.embed(ids), "use_cache": cache is not None}
        return self.network.decoder(None, None, memory, mask, cache, **options)[0]  # versions name the cache variously

    def table(self) -> Tensor:
        """Every token's vector, which also scores it as an output."""
        return torch.cat([self.network.shared.weight, self.added.weight])
