#pragma once

#include <string>
#include <vector>

#include "drover/v1/charts.pb.h"

namespace drover::cli {

// Draws curves in Braille characters, with labels on both axes. Each bucket is drawn from its
// lowest to its highest value. A logarithmic scale leaves out values that are not above zero. If
// there are several, each ends in a letter, from A.
std::string Plot(const std::vector<v1::Curve>& curves, int columns, int rows, bool logarithmic);

// Such as "███░░░░░".
std::string Bar(double fraction, int columns);

}  // namespace drover::cli
