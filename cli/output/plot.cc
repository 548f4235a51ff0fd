#include "cli/output/plot.h"

#include <absl/strings/str_format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

namespace drover::cli {
namespace {

// Each character has two by four dots. The origin is at the bottom left.
class Canvas {
 public:
  Canvas(int columns, int rows) : cells_(rows, std::vector<unsigned>(columns)) {}

  // Coordinates run from 0 to 1.
  void Line(double x0, double y0, double x1, double y1) {
    const auto width = static_cast<double>(2 * cells_[0].size() - 1);
    const auto height = static_cast<double>(4 * cells_.size() - 1);
    const int dots =
        1 + static_cast<int>(std::max(std::abs(x1 - x0) * width, std::abs(y1 - y0) * height));
    for (int dot = 0; dot <= dots; ++dot) {
      static constexpr std::array<unsigned, 8> kBits = {1, 8, 2, 16, 4, 32, 64, 128};
      const double part = static_cast<double>(dot) / dots;
      const int64_t x = std::lround(std::lerp(x0, x1, part) * width);
      const int64_t y = std::lround((1 - std::lerp(y0, y1, part)) * height);
      cells_.at(y / 4).at(x / 2) |= kBits.at(y % 4 * 2 + x % 2);
    }
  }

  void Label(double x, double y, char letter) {
    const int64_t column = std::lround(x * static_cast<double>(2 * cells_[0].size() - 1)) / 2;
    std::vector<unsigned>& row =
        cells_.at(std::lround((1 - y) * static_cast<double>(4 * cells_.size() - 1)) / 4);
    auto cell = row.begin() + column;
    while (*cell >= kLetter && cell != row.begin()) --cell;
    *cell = kLetter + letter;
  }

  // From the top, in UTF-8. The dots are the low bits of U+2800 to U+28FF.
  std::string Row(int row) const {
    std::string text;
    for (const unsigned bits : cells_[row])
      text += bits >= kLetter ? std::string(1, static_cast<char>(bits - kLetter))
              : bits == 0     ? " "
                              : absl::StrFormat("\xe2%c%c", 0xa0 | bits >> 6, 0x80 | (bits & 0x3f));
    return text;
  }

 private:
  // A cell holds its dots, or this plus a character.
  static constexpr unsigned kLetter = 256;
  std::vector<std::vector<unsigned>> cells_;
};

struct Stroke {
  double step, mean, low, high;
};

std::vector<Stroke> StrokesOf(const v1::Curve& curve, bool logarithmic) {
  std::vector<Stroke> strokes;
  for (int i = 0; i < curve.steps_size(); ++i) {
    if (logarithmic && curve.highs(i) <= 0) continue;
    const auto shown = [&](double value) {
      return logarithmic ? std::log10(value <= 0 ? curve.highs(i) : value) : value;
    };
    strokes.push_back({static_cast<double>(curve.steps(i)), shown(curve.means(i)),
                       shown(curve.lows(i)), shown(curve.highs(i))});
  }
  return strokes;
}

}  // namespace

std::string Plot(const std::vector<v1::Curve>& curves, int columns, int rows, bool logarithmic) {
  std::vector<std::vector<Stroke>> lines;
  std::vector<Stroke> strokes;
  for (const v1::Curve& curve : curves) {
    const std::vector<Stroke>& line = lines.emplace_back(StrokesOf(curve, logarithmic));
    strokes.insert(strokes.end(), line.begin(), line.end());
  }
  std::ranges::sort(strokes, {}, &Stroke::step);
  if (strokes.empty()) return "  It has no value that can be drawn.\n";
  const double low = std::ranges::min(strokes, {}, &Stroke::low).low;
  const double high = std::ranges::max(strokes, {}, &Stroke::high).high;
  const auto normalize = [](double value, double from, double to) {
    return to > from ? std::clamp((value - from) / (to - from), 0.0, 1.0) : 0.5;
  };
  const auto x = [&](const Stroke& stroke) {
    return normalize(stroke.step, strokes.front().step, strokes.back().step);
  };
  const auto y = [&](double value) { return normalize(value, low, high); };

  constexpr int kMargin = 12;
  Canvas canvas(columns - kMargin, rows);
  for (const std::vector<Stroke>& line : lines) {
    const Stroke* before = line.data();
    for (const Stroke& stroke : line) {
      canvas.Line(x(*before), y(before->mean), x(stroke), y(stroke.mean));
      canvas.Line(x(stroke), y(stroke.low), x(stroke), y(stroke.high));
      before = &stroke;
    }
  }
  for (size_t index = 0; index < lines.size() && lines.size() > 1; ++index) {
    if (!lines[index].empty())
      canvas.Label(x(lines[index].back()), y(lines[index].back().mean),
                   static_cast<char>('A' + index));
  }
  std::string text;
  for (int row = 0; row < rows; ++row) {
    const double value = std::lerp(high, low, static_cast<double>(row) / (rows - 1));
    const bool marked = row == 0 || row == rows / 2 || row == rows - 1;
    absl::StrAppendFormat(
        &text, "%10s %s%s\n",
        marked ? absl::StrFormat("%.4g", logarithmic ? std::pow(10, value) : value) : "",
        marked ? "┤" : "│", canvas.Row(row));
  }
  return text + absl::StrFormat("%*s%-20.0f%*.0f\n", kMargin, "step ", strokes.front().step,
                                columns - kMargin - 20, strokes.back().step);
}

std::string Bar(double fraction, int columns) {
  std::string text;
  for (int column = 0; column < columns; ++column)
    text += column + 0.5 <= fraction * columns ? "█" : "░";
  return text;
}

}  // namespace drover::cli
