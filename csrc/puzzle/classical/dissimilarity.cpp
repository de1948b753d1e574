#include "dissimilarity.h"

#include <array>
#include <cmath>

namespace posdiff {
namespace {

// Colours along one side, as three planes.
struct Border {
  int length;
  std::vector<float> outer, slope;  // clockwise; slope is outer minus the line inside it
  std::vector<float> facing;        // outer, anticlockwise: as a mate meets it
};

Border read_border(Pixels pixels, int side) {
  const int direction = side & 3, last_row = pixels.height - 1, last_col = pixels.width - 1;
  const int length = direction % 2 == 0 ? pixels.height : pixels.width;
  const float* piece = pixels.values + static_cast<size_t>(piece_of(side)) * pixels.height * pixels.width * 3;
  const int inward = -3 * (kRowStep[direction] * pixels.width + kColStep[direction]);
  Border border{length, std::vector<float>(3 * length), std::vector<float>(3 * length),
                std::vector<float>(3 * length)};
  for (int i = 0; i < length; ++i) {
    const int rows[4] = {i, last_row, last_row - i, 0}, cols[4] = {last_col, last_col - i, 0, i};
    const float* pixel = piece + 3 * (rows[direction] * pixels.width + cols[direction]);
    for (int channel = 0; channel < 3; ++channel) {
      border.outer[channel * length + i] = border.facing[channel * length + length - 1 - i] = pixel[channel];
      border.slope[channel * length + i] = pixel[channel] - pixel[channel + inward];
    }
  }
  return border;
}

// make_measure(border) returns a function from a mate's border to their dissimilarity.
template <class MakeMeasure>
SideTable tabulate(const Puzzle& puzzle, Pixels pixels, MakeMeasure make_measure) {
  SideTable table(puzzle);
  std::vector<Border> borders;
  for (int side = 0; side < table.sides(); ++side) borders.push_back(read_border(pixels, side));
  for (int side = 0; side < table.sides(); ++side) {
    const auto measure = make_measure(borders[side]);
    table.each_mate(side, [&](int mate) { table(side, mate) = measure(borders[mate]); });
  }
  return table;
}

template <class Penalty>
SideTable prediction_error(const Puzzle& puzzle, Pixels pixels, Penalty penalty) {
  return tabulate(puzzle, pixels, [&](const Border& border) {
    return [&](const Border& mate) {
      float sum = 0;
      for (int i = 0; i < 3 * border.length; ++i)
        sum += penalty(std::abs(border.outer[i] + border.slope[i] - mate.facing[i]));
      return sum;
    };
  });
}

using Colour = std::array<double, 3>;

struct Gradients {
  Colour mean{};
  std::array<Colour, 3> precision{};
};

Gradients fit_gradients(const Border& border) {
  const int length = border.length;
  Gradients fit;
  for (int a = 0; a < 3; ++a) {
    for (int i = 0; i < length; ++i) fit.mean[a] += border.slope[a * length + i] / length;
  }
  double covariance[3][3];
  for (int a = 0; a < 3; ++a) {
    for (int b = 0; b < 3; ++b) {
      double sum = a == b ? 4 : 2;  // Gallagher's nine dummy gradients keep a flat border invertible
      for (int i = 0; i < length; ++i) {
        sum += (border.slope[a * length + i] - fit.mean[a]) * (border.slope[b * length + i] - fit.mean[b]);
      }
      covariance[a][b] = sum / (length + 8);
    }
  }
  const auto cofactor = [&](int a, int b) {
    return covariance[(a + 1) % 3][(b + 1) % 3] * covariance[(a + 2) % 3][(b + 2) % 3] -
           covariance[(a + 1) % 3][(b + 2) % 3] * covariance[(a + 2) % 3][(b + 1) % 3];
  };
  double determinant = 0;
  for (int b = 0; b < 3; ++b) determinant += covariance[0][b] * cofactor(0, b);
  for (int a = 0; a < 3; ++a) {
    for (int b = 0; b < 3; ++b) fit.precision[a][b] = cofactor(a, b) / determinant;
  }
  return fit;
}

}  // namespace

SideTable prediction_l1(const Puzzle& puzzle, Pixels pixels) {
  return prediction_error(puzzle, pixels, [](float error) { return error; });
}

SideTable prediction_lpq(const Puzzle& puzzle, Pixels pixels) {
  constexpr float kP = 0.3f, kQ = 1.0f / 16, kStepsPerUnit = 32;
  std::vector<float> powers(1 << 14);  // pow() in the inner loop would be most of the solver's time
  for (size_t i = 0; i < powers.size(); ++i) powers[i] = std::pow(i / kStepsPerUnit, kP);
  const float last = powers.size() - 1;
  SideTable table = prediction_error(puzzle, pixels, [&](float error) {
    return powers[static_cast<int>(std::min(error * kStepsPerUnit + 0.5f, last))];
  });
  table.symmetrise();
  table.each_pair([&](int side, int mate) { table(side, mate) = std::pow(table(side, mate), kQ / kP); });
  return table;
}

SideTable mahalanobis_gradient(const Puzzle& puzzle, Pixels pixels) {
  SideTable table = tabulate(puzzle, pixels, [](const Border& border) {
    return [&border, fit = fit_gradients(border)](const Border& mate) {
      double sum = 0;
      for (int i = 0; i < border.length; ++i) {
        Colour error;
        for (int a = 0; a < 3; ++a) {
          error[a] = mate.facing[a * border.length + i] - border.outer[a * border.length + i] - fit.mean[a];
        }
        double squared = 0;
        for (int a = 0; a < 3; ++a) {
          for (int b = 0; b < 3; ++b) squared += error[a] * fit.precision[a][b] * error[b];
        }
        sum += std::sqrt(std::max(squared, 0.0));
      }
      return static_cast<float>(sum);
    };
  });
  table.symmetrise();
  return table;
}

}  // namespace posdiff
