"""What you need to add a kind of set, a method, a denoiser or a decoder. docs/api.md and examples/ show how."""

from posdiff.config.plugins import load_plugins
from posdiff.core.decoder import Decoder, Prediction
from posdiff.core.method import DecodingConfig, DenoiserConfig, EncoderConfig, Method, MethodConfig, Parts
from posdiff.core.sets import Batch, Solution
from posdiff.core.task import Record
from posdiff.diffusion.denoiser import Denoiser, Setting
from posdiff.nn.batch import SetBatch, Truth
from posdiff.nn.encoder import Encoder, Features
from posdiff.nn.layer import Layer
from posdiff.nn.trainable import Trainable, TrainableConfig
from posdiff.sequence.task import SequenceTask

__all__ = [
    "Batch", "Decoder", "DecodingConfig", "Denoiser", "DenoiserConfig", "Encoder", "EncoderConfig", "Features",
    "Layer", "Method", "MethodConfig", "Parts", "Prediction", "Record", "SequenceTask", "SetBatch", "Setting",
    "Solution", "Trainable", "TrainableConfig", "Truth", "load_plugins",
]  # fmt: skip
