"""The decoder `refine`: a search for the board whose seams are likeliest."""

from dataclasses import replace
from typing import cast

import numpy as np

from posdiff.core.calibration import confidence_of
from posdiff.core.decoder import Decoder, Greedy, Hungarian, Prediction
from posdiff.core.sets import Ints, Solution
from posdiff.puzzle.decoder.confidence import confidence_features
from posdiff.puzzle.decoder.rolls import centred, cut_at_the_weakest_seam
from posdiff.puzzle.decoder.search import search
from posdiff.puzzle.pieces import turn_whole, whole_turns
from posdiff.puzzle.seams.evidence import SeamEvidence
from posdiff.puzzle.seams.turns import most_upright

_TRUST_IN_THE_FRAME = 3.0  # in logits: the search has already chosen where a row of strips ends


class Refine(Decoder):
    kind = "refine"
    needs_adjacency = True

    def assign(self, prediction: Prediction) -> Ints:
        """Where the search starts."""
        if prediction.positions is None and prediction.scores is None:
            return np.arange(len(prediction.given))
        return (Greedy if prediction.scores is None else Hungarian)(self.patience, self.islands).assign(prediction)

    def improve(self, solution: Solution, prediction: Prediction) -> Solution:
        given, seams = prediction.given, cast(SeamEvidence, prediction.adjacency)
        found = search(seams, (solution.slots, seams.turns), self.patience, self.islands)
        if max(given.grid) == len(given) == given.grid.cells and not given.pins:
            found = [
                (cut_at_the_weakest_seam(given, slots, turns, seams.mates, seams.logits, _TRUST_IN_THE_FRAME), turns)
                for slots, turns in found
            ]
        if not given.pins:
            found = [(centred(given, slots, turns), turns) for slots, turns in found]
        (slots, turns), features = found[0], confidence_features(seams, found)
        if given.rotation and not given.pins:
            choices = [extra for extra in whole_turns(given.grid) if extra in given.possible_turns]
            slots, turns = turn_whole(slots, turns, given.grid, most_upright(turns, seams.log_facing, choices))
        confidence = confidence_of(features, features.prior)
        return replace(solution, slots=slots, turns=turns, confidence=confidence, features=features)
