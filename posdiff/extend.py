"""What another package needs to add a kind of set. docs/api.md and examples/frames show how."""

from posdiff.core.method import EncoderConfig
from posdiff.core.task import Record
from posdiff.nn.batch import SetBatch
from posdiff.nn.encoder import Encoder, Features
from posdiff.sequence.task import SequenceTask

__all__ = ["Encoder", "EncoderConfig", "Features", "Record", "SequenceTask", "SetBatch"]
