"""Imported only under torch.compile, as marking a function for it imports the whole compiler."""

import torch

from posdiff.nn.ops.attention import _fuses

fuses = torch.compiler.assume_constant_result(_fuses)
