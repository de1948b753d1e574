"""What another package needs to add a kind of set. docs/api.md and examples/frames show how."""

from posdiff.data.shards import Record
from posdiff.encoders.base import Encoder, EncoderConfig
from posdiff.features import Features
from posdiff.sets import SetBatch
from posdiff.tasks.base import SequenceTask

__all__ = ["Encoder", "EncoderConfig", "Features", "Record", "SequenceTask", "SetBatch"]
