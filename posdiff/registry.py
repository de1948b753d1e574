"""Every kind of part that a config can name. Nothing is imported until it is named."""

from importlib.metadata import entry_points
from pkgutil import resolve_name
from typing import Any

from posdiff.core.errors import InputError

# Other packages add to these through entry points in the group "posdiff.<part>".
KINDS = {
    "tasks": {
        "puzzle": "puzzle.task:PuzzleTask",
        "sentences": "sequence.sentences:SentencesTask",
        "story": "sequence.story:StoryTask",
        "any": "config.any_task:AnyTask",
    },
    "encoders": {
        "border": "puzzle.seams.borders:BorderConfig",
        "piece": "puzzle.encoder:PieceConfig",
        "timm": "nn.backbones:TimmConfig",
        "text": "sequence.encoders.tuned:TextConfig",
        "finetuned": "sequence.encoders.finetuned:FineTunedConfig",
        "lstm": "sequence.encoders.lstm:LstmConfig",
        "story": "sequence.encoders.captioned:StoryConfig",
    },
    "denoisers": {
        "graph": "diffusion.graph:GraphConfig",
        "seam": "puzzle.seams.head:SeamConfig",
        "precedence": "sequence.precedence:PrecedenceConfig",
    },
    "decoders": {
        "hungarian": "core.decoder:Hungarian",
        "greedy": "core.decoder:Greedy",
        "sort": "core.decoder:Sort",
        "refine": "puzzle.decoder.refine:Refine",
    },
    "methods": {
        "slot_diffusion": "slots.method:SlotConfig",
        "diffusion": "diffusion.iterative:DiffusionConfig",
        "regression": "diffusion.one_step:RegressionConfig",
        "likelihood": "sequence.likelihood.method:LikelihoodConfig",
        "pages": "sequence.pages.method:PagesConfig",
        "frames": "sequence.frames:FramesConfig",
        "unary": "sequence.baselines.unary:UnaryConfig",
        "pairwise": "sequence.baselines.pairwise:PairwiseConfig",
        "npe": "sequence.baselines.pairwise:NpeConfig",
        "b_tsort": "sequence.baselines.b_tsort:BTSortConfig",
        "ranktxnet": "sequence.baselines.ranktxnet:RankTxNetConfig",
        "berson": "sequence.baselines.berson:BersonConfig",
        "rebart": "sequence.baselines.rebart:ReBartConfig",
        "bart_seq2seq": "sequence.baselines.bart_seq2seq:BartSeq2SeqConfig",
        "tgcm": "sequence.baselines.tgcm:TgcmConfig",
        "po_la": "puzzle.baselines.po_la:PoLaConfig",
        "ganzzle": "puzzle.baselines.ganzzle:GanzzleConfig",
        "shreds": "puzzle.shreds:ShredsConfig",
        "classical": "puzzle.baselines.classical:ClassicalConfig",
        "random": "core.chance:RandomConfig",
    },
}

_from_files: dict[str, dict[str, type]] = {part: {} for part in KINDS}


def kinds(part: str) -> list[str]:
    return list(dict.fromkeys([*KINDS[part], *_from_files[part], *entry_points(group=f"posdiff.{part}").names]))


def part_class(part: str, kind: str) -> Any:
    if kind in KINDS[part]:
        return resolve_name(f"posdiff.{KINDS[part][kind]}")
    if kind not in kinds(part):
        raise InputError(
            f"its kind is {kind!r}, but the installed ones are {', '.join(kinds(part))}. If it is in a file of yours, "
            "run `posdiff --plugins FILE ...`"
        )
    return _from_files[part].get(kind) or entry_points(group=f"posdiff.{part}")[kind].load()


def register(part: str, kind: str, found: type) -> None:
    if kind in KINDS[part]:
        raise InputError(f"{found.__name__} needs a kind of its own: '{kind}' is one of posdiff's {part}")
    _from_files[part][kind] = found
