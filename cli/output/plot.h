#pragma once

#include <string>

#include "drover/v1/charts.pb.h"

namespace drover::cli {

// Draws a curve in Braille characters, with labels on both axes. Each bucket is drawn from its
// lowest to its highest value. A logarithmic scale leaves out values that are not above zero.
std::string Plot(const v1::Curve& curve, int columns, int rows, bool logarithmic);

// Such as "███░░░░░".
std::string Bar(double fraction, int columns);

}  // namespace drover::cli
