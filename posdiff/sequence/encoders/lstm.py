"""An LSTM over a language model's frozen word vectors: the encoder of Sort Story's position embedding."""

from typing import Literal

import torch
from torch import Tensor, nn

from posdiff.core.backend import Backend
from posdiff.core.section import setting
from posdiff.nn.batch import SetBatch
from posdiff.nn.encoder import Encoder, Features
from posdiff.nn.hardware import full_precision
from posdiff.nn.ragged import to_device
from posdiff.sequence.encoders.language_model import LanguageModel, PretrainedTextConfig


class LstmConfig(PretrainedTextConfig):
    kind: Literal["lstm"] = "lstm"
    width: int = setting(128, "Of the LSTM, which reads the model's frozen word vectors.", gt=0)
    dropout: float = setting(0.2, "On the word vectors.", ge=0, lt=1)
    bidirectional: bool = setting(False, "Also read backwards, which doubles the width.")

    def build(self, backend: Backend) -> "LstmEncoder":
        return LstmEncoder(self)


class LstmEncoder(Encoder):
    def __init__(self, config: LstmConfig) -> None:
        super().__init__()
        self.width = config.width * (2 if config.bidirectional else 1)
        self.language_model = LanguageModel(config)
        words = self.language_model.network().get_input_embeddings().embedding_dim
        self.prepare = nn.Sequential(nn.LayerNorm(words), nn.Dropout(config.dropout))
        self.lstm = nn.LSTM(words, config.width, batch_first=True)
        self.backwards = nn.LSTM(words, config.width, batch_first=True) if config.bidirectional else None

    def forward(self, batch: SetBatch) -> Features:
        ids = [torch.tensor(tokens) for tokens in self.language_model.token_ids(batch.elements())]
        vectors = self._last_states(self.lstm, ids, batch)
        if self.backwards is not None:
            vectors = torch.cat([vectors, self._last_states(self.backwards, [one.flip(0) for one in ids], batch)], 1)
        return Features(vectors)

    def _last_states(self, lstm: nn.LSTM, ids: list[Tensor], batch: SetBatch) -> Tensor:
        table = self.language_model.network().get_input_embeddings().weight
        words = table[to_device(nn.utils.rnn.pad_sequence(ids, batch_first=True), table.device)]
        with full_precision(batch.device):
            states, _ = lstm(self.prepare(words.float()))
        last = batch.packing.tensor([len(tokens) - 1 for tokens in ids])  # padding comes after it, so is never seen
        return states.gather(1, last[:, None, None].expand(-1, 1, lstm.hidden_size))[:, 0]
