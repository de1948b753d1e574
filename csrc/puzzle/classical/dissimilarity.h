// Hand-made measures of how badly two sides fit.
#pragma once

#include "side_table.h"

namespace posdiff {

// Row-major [pieces, height, width, 3], at least 2 x 2, and square if the puzzle has rotation.
struct Pixels {
  const float* values;
  int height, width;
};

// Sum of |extrapolated border - mate's border|. Not symmetric.
SideTable prediction_l1(const Puzzle& puzzle, Pixels pixels);

// The same errors from both sides under the (L_p)^q norm, with p = 3/10 and q = 1/16.
SideTable prediction_lpq(const Puzzle& puzzle, Pixels pixels);

// Mahalanobis distance of the gradients across the seam from those just inside each side.
SideTable mahalanobis_gradient(const Puzzle& puzzle, Pixels pixels);

}  // namespace posdiff
