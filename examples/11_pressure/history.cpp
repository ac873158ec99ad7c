#include "history.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <fstream>
#include <stdexcept>

namespace pressure {
namespace {

constexpr double width = 340;
constexpr double height = 260;
constexpr int decades = 10;  // of the residual, from 10 downwards
constexpr std::array<const char*, 4> colours = {"#009e73", "#d55e00", "#0072b2", "#999999"};

double height_of(double residual) {
  return height * std::clamp((1 - std::log10(residual)) / decades, 0.0, 1.0);
}

void write_text(std::ostream& svg, double x, double y, const char* anchor,
                const std::string& text) {
  svg << "<text x='" << x << "' y='" << y << "' text-anchor='" << anchor << "'>" << text
      << "</text>\n";
}

/// Both axes are logarithmic.
void write_panel(std::ostream& svg, double left, const char* label, double (*of)(const Progress&),
                 const std::map<std::string, History>& histories) {
  double low = HUGE_VAL;
  double high = -HUGE_VAL;
  for (const auto& [name, history] : histories) {
    low = std::min(low, std::floor(std::log10(of(history.front()))));
    high = std::max(high, std::floor(std::log10(of(history.back()))) + 1);
  }
  const auto across = [&](double exponent) { return width * (exponent - low) / (high - low); };

  svg << "<g transform='translate(" << left << " 40)'>\n";
  for (int decade = 0; decade <= decades; ++decade) {
    const double y = height * decade / decades;
    svg << "<path d='M0 " << y << "h" << width << "' stroke='#ddd'/>\n";
    if (decade % 2 == 1) write_text(svg, -6, y + 4, "end", "1e" + std::to_string(1 - decade));
  }
  for (auto exponent = static_cast<int>(low); exponent <= high; ++exponent) {
    svg << "<path d='M" << across(exponent) << " 0v" << height << "' stroke='#ddd'/>\n"
        << "<text x='" << across(exponent) << "' y='" << height + 16 << "' text-anchor='middle'>"
        << std::pow(10.0, exponent) << "</text>\n";
  }
  write_text(svg, width / 2, height + 36, "middle", label);
  std::size_t curve = 0;
  for (const auto& [name, history] : histories) {
    svg << "<polyline fill='none' stroke-width='2' stroke='" << colours[curve++ % colours.size()]
        << "' points='";
    for (const Progress& point : history)
      svg << across(std::log10(of(point))) << ',' << height_of(point.residual) << ' ';
    svg << "'/>\n";
  }
  svg << "</g>\n";
}

}  // namespace

void write_plot(const std::string& path, const std::map<std::string, History>& histories) {
  if (histories.empty()) throw std::runtime_error("there is no solve to plot in " + path);
  std::ofstream svg(path);
  svg.precision(4);
  svg << "<svg xmlns='http://www.w3.org/2000/svg' width='840' height='350' "
         "font-family='sans-serif' font-size='13'>\n"
         "<rect width='100%' height='100%' fill='white'/>\n"
         "<text transform='translate(18 170) rotate(-90)' text-anchor='middle'>"
         "relative residual</text>\n";
  write_panel(
      svg, 70, "iterations", [](const Progress& at) { return std::max(1.0 * at.iteration, 1.0); },
      histories);
  write_panel(
      svg, 475, "seconds, set-up included", [](const Progress& at) { return at.seconds; },
      histories);
  std::size_t curve = 0;
  for (const auto& [name, history] : histories) {
    const double x = 70 + 130.0 * curve;
    svg << "<path d='M" << x << " 20h24' stroke-width='2' stroke='"
        << colours[curve++ % colours.size()] << "'/>\n";
    write_text(svg, x + 30, 24, "start", name);
  }
  svg << "</svg>\n";
  svg.close();
  if (!svg) throw std::runtime_error("cannot write " + path);
}

}  // namespace pressure
