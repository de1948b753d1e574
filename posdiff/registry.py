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
    "methods": {
        "diffusion": "diffusion.iterative:DiffusionConfig",
        "regression": "diffusion.one_step:RegressionConfig",
        "likelihood": "sequence.likelihood.method:LikelihoodConfig",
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
        "classical": "puzzle.baselines.classical:ClassicalConfig",
        "random": "core.chance:RandomConfig",
    },
}


def config_class(part: str, kind: str) -> Any:
    if kind in KINDS[part]:
        return resolve_name(f"posdiff.{KINDS[part][kind]}")
    installed = entry_points(group=f"posdiff.{part}")
    if kind not in installed.names:
        raise InputError(
            f"its kind is {kind!r}, but the installed ones are {', '.join([*KINDS[part], *installed.names])}"
        )
    return installed[kind].load()
