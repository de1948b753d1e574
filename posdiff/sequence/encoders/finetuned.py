"""A whole Hugging Face model with every weight trained, as the published baselines have it."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from copy import deepcopy
from typing import Any, Literal, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from posdiff.core.backend import Backend
from posdiff.core.errors import InputError
from posdiff.core.method import EncoderConfig
from posdiff.core.section import setting
from posdiff.nn.batch import SetBatch
from posdiff.nn.encoder import Encoder, Features
from posdiff.nn.ragged import to_device
from posdiff.sequence.encoders.language_model import LanguageModel, PretrainedTextConfig, quiet_transformers

_TRAINING_PASSES = {"cpu": 4}  # more passes pad less; a GPU would rather have one
_TEXTS_PER_PASS = 64


class FineTunedConfig(PretrainedTextConfig):
    kind: Literal["finetuned"] = "finetuned"
    pool: Literal["pooler", "mean"] = setting(
        "pooler", "BERT's own layer on the first token, or the mean of all tokens."
    )
    dropout: bool = setting(True, "Keep the model's own. Without it, a short run learns sooner and steps are quicker.")

    def build(self, backend: Backend) -> "FineTuned":
        return FineTuned(self)


def fine_tuned(config: EncoderConfig, method: str) -> FineTunedConfig:
    if not isinstance(config, FineTunedConfig):
        raise InputError(f"the method '{method}' reads tokens, and so needs encoder.kind=finetuned")
    return config


def padded(rows: Sequence[Sequence[int]], value: int, device: torch.device) -> Tensor:
    longest = max(map(len, rows))
    return to_device([[*row, *[value] * (longest - len(row))] for row in rows], device, torch.long)


class Reading(NamedTuple):
    pooled: Tensor  # [texts, width]
    states: Tensor  # [texts, tokens, width]
    sides: Tensor  # [texts, tokens]: 0 in the first sentence, 1 in the second, -1 for special tokens and padding


class WholeModel(nn.Module):
    def __init__(self, config: FineTunedConfig, decoder: bool = False) -> None:
        super().__init__()
        self.config, self.language_model = config, LanguageModel(config, decoder=decoder)
        architecture = deepcopy(self.language_model.architecture)
        if not config.dropout:
            architecture.update({key: 0.0 for key in architecture.to_dict() if "dropout" in key})
        self.width = architecture.hidden_size
        with quiet_transformers() as transformers:
            blank = transformers.AutoModel.from_config(architecture, dtype=torch.float32)
        self.network = self._trimmed(blank)

    @abstractmethod
    def _trimmed(self, network: Any) -> Any:
        """Without the weights that are never used, or that have two names."""

    def load_pretrained(self) -> None:
        pretrained = self._trimmed(self.language_model.load())
        self.network.load_state_dict(pretrained.state_dict())


class FineTuned(WholeModel, Encoder):
    def _trimmed(self, network: Any) -> Any:
        if self.config.pool == "mean":
            network = network.get_encoder() if network.config.is_encoder_decoder else network
            network.pooler = None
        elif getattr(network, "pooler", None) is None:
            raise InputError(f"'{self.config.model}' has no pooler; set encoder.pool=mean")
        return network

    def forward(self, batch: SetBatch) -> Features:
        return Features(self.read([batch.elements()], lambda reading: reading.pooled))

    def read_pairs(self, batch: SetBatch, pairs: np.ndarray, keep: Callable[[Reading], Tensor]) -> Tensor:
        """Each of the [2, count] pairs of elements as one text."""
        sentences = batch.elements()
        return self.read([[sentences[index] for index in side] for side in pairs], keep)

    def read(self, sides: list[list[str]], keep: Callable[[Reading], Tensor]) -> Tensor:
        """What `keep` takes from each text. Texts of like length share a pass."""
        tokenizer = self.language_model.tokenizer
        limit = min(len(sides) * self.config.max_tokens, tokenizer.model_max_length)
        texts = tokenizer(*sides, truncation=True, max_length=limit, split_special_tokens=True).encodings
        order = np.argsort([len(text.ids) for text in texts], kind="stable")
        # In training their number is fixed, even if one is idle, as under ZeRO 3 all ranks must make the same calls.
        count = _TRAINING_PASSES.get(self.language_model.device.type, 1)
        passes = np.array_split(order, count if self.training else -(-len(order) // _TEXTS_PER_PASS))
        kept = [
            keep(self._pass([texts[index] for index in indices] or texts[:1]))[: len(indices)] for indices in passes
        ]
        return torch.cat(kept).index_select(0, to_device(np.argsort(order), self.language_model.device))

    def _pass(self, texts: list[Any]) -> Reading:
        device, pad = self.language_model.device, self.language_model.tokenizer.pad_token_id or 0
        mask = padded([text.attention_mask for text in texts], 0, device)
        inputs = {"input_ids": padded([text.ids for text in texts], pad, device), "attention_mask": mask}
        if getattr(self.network.config, "type_vocab_size", 1) > 1:
            inputs["token_type_ids"] = padded([text.type_ids for text in texts], 0, device)
        out = self.network(**inputs)
        states = out.last_hidden_state.float()
        mean = (F.normalize(mask.float(), p=1)[..., None] * states).sum(1)
        sides = padded([[-1 if side is None else side for side in text.sequence_ids] for text in texts], -1, device)
        return Reading(mean if self.config.pool == "mean" else out.pooler_output.float(), states, sides)
