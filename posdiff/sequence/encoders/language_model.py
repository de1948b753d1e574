"""A frozen Hugging Face model that reads each sentence alone. Its weights are never saved."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache, cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor

from posdiff.core.errors import InputError
from posdiff.core.method import EncoderConfig
from posdiff.core.section import setting
from posdiff.io.console import log
from posdiff.nn.encoder import DeviceMarker
from posdiff.nn.hardware import full_precision, has_fast_bf16
from posdiff.nn.pretrained import LOCAL_ENCODER, cache_key, fetching, folder_revision
from posdiff.nn.ragged import to_device
from posdiff.sequence.encoders.ends import both_ends, is_paragraph


class Family(NamedTuple):
    """Where a kind of model keeps what `TextLayer` can take over."""

    stack: str
    mlp_width: str  # in its config
    query: str
    key: str
    value: str
    renamed: dict[str, str]  # TextLayer's name for each other part


_BERT = Family(
    "encoder.layer", "intermediate_size", "attention.self.query", "attention.self.key", "attention.self.value",
    {"attention.output.dense": "merge", "attention.output.LayerNorm": "attention_norm", "intermediate.dense": "up",
     "output.dense": "down", "output.LayerNorm": "mlp_norm"},
)  # fmt: skip
_BART = Family(
    "layers", "encoder_ffn_dim", "self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj",
    {"self_attn.out_proj": "merge", "self_attn_layer_norm": "attention_norm", "fc1": "up", "fc2": "down",
     "final_layer_norm": "mlp_norm"},
)  # fmt: skip
_DISTILBERT = Family(
    "transformer.layer", "hidden_dim", "attention.q_lin", "attention.k_lin", "attention.v_lin",
    {"attention.out_lin": "merge", "sa_layer_norm": "attention_norm", "ffn.lin1": "up", "ffn.lin2": "down",
     "output_layer_norm": "mlp_norm"},
)  # fmt: skip
_FAMILIES = {"bart": _BART, "distilbert": _DISTILBERT}
_FAMILIES |= dict.fromkeys(("bert", "camembert", "electra", "roberta", "xlm-roberta"), _BERT)
_OWN_DECODER_INPUT = ("bart", "mbart", "mvp", "plbart", "led", "bigbird_pegasus", "fsmt")  # made from the text
_LEAST_VOCABULARY = 3
_MOST_POSITIONS, _SPARE_POSITIONS = 1024, 2  # of a window; RoBERTa's table has two rows that no token gets
_CPU_PASS, _ACCELERATOR_PASS = (2**11, 64), (2**14, 2**14)  # most tokens, and how many may be padding


@contextmanager
def quiet_transformers() -> Iterator[Any]:
    """Without its reports on weights that we check ourselves. Downloads still show their progress."""
    import transformers
    from huggingface_hub.utils import are_progress_bars_disabled, disable_progress_bars, enable_progress_bars

    logging, silent_downloads = transformers.logging, are_progress_bars_disabled()
    verbosity, has_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()

    def set_bars(shown: bool) -> None:
        with warnings.catch_warnings(action="ignore"):  # that a variable overrules us
            (logging.enable_progress_bar if shown else logging.disable_progress_bar)()  # which sets the Hub's too
            (disable_progress_bars if silent_downloads else enable_progress_bars)()

    logging.set_verbosity_error()
    set_bars(False)
    try:
        yield transformers
    finally:
        logging.set_verbosity(verbosity)
        set_bars(has_bars)


def load_pretrained(auto_class: str, model: str, revision: str, way_out: str = LOCAL_ENCODER, **options: Any) -> Any:
    with fetching(model, way_out), quiet_transformers() as transformers:
        loader = getattr(transformers, auto_class)
        return loader.from_pretrained(model, revision=revision, trust_remote_code=False, **options)


def load_tokenizer(model: str, revision: str, way_out: str = LOCAL_ENCODER) -> Any:
    """Without its files, transformers makes a tokenizer that knows only the special tokens."""
    tokenizer = load_pretrained("AutoTokenizer", model, revision, way_out)
    if len(tokenizer) - len(set(tokenizer.all_special_tokens)) < _LEAST_VOCABULARY:
        raise InputError(f"'{model}' has no tokenizer files, so no word could be read; save its tokenizer beside it")
    return tokenizer


def load_network(
    auto_class: str, model: str, revision: str, way_out: str = LOCAL_ENCODER, unused: tuple[str, ...] = ()
) -> Any:
    """transformers leaves weights that a checkpoint lacks random. Only those that start as `unused` may be."""
    network, report = load_pretrained(
        auto_class, model, revision, way_out, dtype=torch.float32, output_loading_info=True
    )
    if missing := sorted(name for name in report["missing_keys"] if not name.startswith(unused)):
        raise InputError(f"'{model}' lacks {len(missing)} of its weights, such as {missing[0]}; they would be random")
    return network


class PretrainedTextConfig(EncoderConfig):
    model: str = setting(..., "A Hugging Face name or a folder.")
    revision: str = setting("main", "On the Hub. Training pins it to a commit, which the run then keeps.")
    max_tokens: int = setting(64, "A longer sentence loses its end, and a longer paragraph its middle.", ge=4)

    reads = ("text",)

    def with_revisions(self) -> Self:
        if Path(self.model).is_dir():
            return self.model_copy(update={"model": str(Path(self.model).absolute())})
        return self.model_copy(update={"revision": LanguageModel(self).revision})


@cache
def _warn_of_cutting(limit: int) -> None:
    """Once, though an encoder and its companion both cut."""
    log.warning(f"only {limit} tokens of an element are read (encoder.max_tokens)")


class LanguageModel(DeviceMarker):
    def __init__(self, config: PretrainedTextConfig, top_layers_cut: int = 0, decoder: bool = False) -> None:
        super().__init__()
        self.config, self.top_layers_cut, self.decoder = config, top_layers_cut, decoder
        self.architecture = load_pretrained("AutoConfig", config.model, config.revision)
        if not hasattr(self.architecture, "hidden_size") or hasattr(self.architecture, "vision_config"):
            kind = self.architecture.model_type
            raise InputError(f"'{config.model}' is a {kind} model, and not one that reads text alone, as BERT does")
        self._networks: dict[torch.device, Any] = {}
        if top_layers_cut:
            family, depth = self.architecture.model_type, self.architecture.num_hidden_layers
            if family not in _FAMILIES or decoder:
                raise InputError(
                    f"encoder.tuned_layers needs an encoder of the families {', '.join(sorted(_FAMILIES))}; "
                    f"for '{config.model}' set it to 0 and use encoder.new_layers"
                )
            if top_layers_cut > depth:
                raise InputError(f"encoder.tuned_layers is {top_layers_cut}, but '{config.model}' has {depth} layers")
        if decoder and self.architecture.is_encoder_decoder and self.architecture.model_type not in _OWN_DECODER_INPUT:
            raise InputError(f"the decoder of '{config.model}' needs an input of its own; set encoder.decoder=false")

    def load(self) -> Any:
        """A pooler is often absent: we either train it, or do not use it."""
        unused = ("pooler.", *(() if self.decoder else ("decoder.",)))
        return load_network("AutoModel", self.config.model, self.config.revision, unused=unused)

    @cached_property
    def revision(self) -> str:
        if Path(self.config.model).is_dir():
            return folder_revision(Path(self.config.model))
        with fetching(self.config.model), quiet_transformers() as transformers:
            snapshot = transformers.utils.cached_file(self.config.model, "config.json", revision=self.config.revision)
        return Path(snapshot).parent.name

    def key(self, *use: object) -> str:
        settings = (self.config.max_tokens, "both ends", self.top_layers_cut, self.decoder, *use)
        return cache_key(self.config.model, self.revision, *settings)

    def _whole_network(self) -> Any:
        network = self.load()
        return network.get_encoder() if self.architecture.is_encoder_decoder and not self.decoder else network

    @property
    def family(self) -> Family:
        return _FAMILIES[self.architecture.model_type]

    def top_layers(self) -> Iterator[dict[str, Tensor]]:
        """The weights of each layer that is cut, under TextLayer's names."""
        family = self.family
        for layer in self._whole_network().get_submodule(family.stack)[-self.top_layers_cut :]:
            theirs, ours = layer.state_dict(), {}
            for kind in ("weight", "bias"):
                projections = [theirs.pop(f"{name}.{kind}") for name in (family.query, family.key, family.value)]
                ours[f"project.{kind}"] = torch.cat(projections)
                ours |= {f"{new}.{kind}": theirs.pop(f"{old}.{kind}") for old, new in family.renamed.items()}
            if theirs:
                raise InputError(f"the layers of '{self.config.model}' cannot be tuned, as they have {min(theirs)}")
            yield ours

    def network(self) -> Any:
        """Loaded on first use, and again after a move, as each device has its own precision."""
        if self.device not in self._networks:
            network, dtype = self._whole_network(), torch.bfloat16 if has_fast_bf16(self.device) else None
            if self.top_layers_cut:
                del network.get_submodule(self.family.stack)[-self.top_layers_cut :]
            self._networks = {self.device: network.eval().requires_grad_(False).to(self.device, dtype)}
        return self._networks[self.device]

    @cached_property
    def tokenizer(self) -> Any:
        return load_tokenizer(self.config.model, self.config.revision)

    def token_ids(self, sentences: Sequence[str]) -> list[list[int]]:
        limit = min(self.config.max_tokens, self.tokenizer.model_max_length)
        ids = self.tokenizer(list(sentences), truncation=True, max_length=limit, split_special_tokens=True)["input_ids"]
        for index, text in enumerate(sentences):
            if len(ids[index]) == limit and is_paragraph(text):
                whole = self.tokenizer(text, split_special_tokens=True, verbose=False)["input_ids"]
                ids[index] = both_ends(whole, limit)
        if any(len(tokens) == limit for tokens in ids):
            _warn_of_cutting(limit)
        return [tokens or [self.tokenizer.unk_token_id or 0] for tokens in ids]

    @torch.no_grad()
    def states(self, sentences: Sequence[str]) -> list[Tensor]:
        """bf16 [tokens, width] on the host, for each."""
        distinct = list(dict.fromkeys(sentences))
        found = dict(zip(distinct, self._states_of(self.token_ids(distinct)), strict=True))
        return [found[sentence] for sentence in sentences]

    @torch.no_grad()
    def states_in_order(self, texts: Sequence[Sequence[str]]) -> tuple[list[Tensor], list[int]]:
        """Reads each text's sentences together, in as few windows as fit the model.

        Returns the states of each window, and how many tokens each sentence has in them.
        """
        positions = getattr(self.architecture, "max_position_embeddings", _MOST_POSITIONS) - _SPARE_POSITIONS
        room, openers = min(positions, _MOST_POSITIONS), (self.tokenizer.bos_token_id, self.tokenizer.cls_token_id)
        windows, lengths = list[list[int]](), []
        for text in texts:
            for index, ids in enumerate(self.token_ids(text)):
                if index == 0 or len(windows[-1]) + len(ids) > room:
                    windows.append([])
                added = ids[1:] if windows[-1] and ids[0] in openers and len(ids) > 1 else ids
                windows[-1] += added
                lengths.append(len(added))
        return self._states_of(windows), lengths

    def _states_of(self, ids: Sequence[list[int]]) -> list[Tensor]:
        found = dict[int, Tensor]()
        for indices in self._passes([len(tokens) for tokens in ids]):
            states = self._read([ids[index] for index in indices])
            found |= {index: rows[: len(ids[index])] for index, rows in zip(indices, states, strict=True)}
        return [found[index] for index in range(len(ids))]

    def _passes(self, lengths: Sequence[int]) -> Iterator[list[int]]:
        """Longest first. Shorter sentences join a pass until their padding would cost more than a pass of their own."""
        most_tokens, most_padding = _CPU_PASS if self.device.type == "cpu" else _ACCELERATOR_PASS
        group: list[int] = []
        for index in sorted(range(len(lengths)), key=lambda index: -lengths[index]):
            padded = (len(group) + 1) * lengths[group[0]] if group else 0
            if padded > min(most_tokens, sum(lengths[one] for one in (*group, index)) + most_padding):
                yield group
                group = []
            group.append(index)
        if group:
            yield group

    def _read(self, ids: Sequence[list[int]]) -> Tensor:
        longest, pad = len(ids[0]), self.tokenizer.pad_token_id or 0
        inputs: dict[str, Any] = {"input_ids": [tokens + [pad] * (longest - len(tokens)) for tokens in ids]}
        if len(ids[-1]) < longest:
            inputs["attention_mask"] = [[1] * len(tokens) + [0] * (longest - len(tokens)) for tokens in ids]
        with full_precision(self.device):
            out = self.network()(**{name: to_device(values, self.device) for name, values in inputs.items()})
        return out.last_hidden_state.to("cpu", torch.bfloat16)
