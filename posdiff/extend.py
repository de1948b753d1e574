"""What another package needs to add a kind of set, a method or a denoiser. docs/api.md and examples/ show how."""

from posdiff.core.method import DenoiserConfig, EncoderConfig, Method, MethodConfig, Parts
from posdiff.core.sets import Batch, Solution
from posdiff.core.task import Record
from posdiff.diffusion.denoiser import Denoiser, Setting
from posdiff.nn.batch import SetBatch, Truth
from posdiff.nn.encoder import Encoder, Features
from posdiff.nn.trainable import Trainable, TrainableConfig
from posdiff.sequence.task import SequenceTask

__all__ = [
    "Batch", "Denoiser", "DenoiserConfig", "Encoder", "EncoderConfig", "Features", "Method", "MethodConfig", "Parts",
    "Record", "SequenceTask", "SetBatch", "Setting", "Solution", "Trainable", "TrainableConfig", "Truth",
]  # fmt: skip
