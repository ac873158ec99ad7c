#include <lacuna/segment/training.hpp>

#include "io/files.hpp"
#include "io/strings.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <filesystem>
#include <sstream>

namespace lacuna::segment {
namespace {

constexpr std::string_view signature =
    "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<!-- Lacuna training plot -->\n";
constexpr double page_width = 720;
constexpr double left = 64;
constexpr double right = page_width - 32;
constexpr double chart_height = 180;
constexpr const char* loss_colour = "#1f6fb2";
constexpr const char* iou_colour = "#2a8a4a";

using Curve = std::vector<std::array<double, 2>>;

/// Users' names and paths must stay text, and leave the file valid XML.
std::string escaped(std::string_view bytes) {
  const std::string text = detail::printable(detail::as_utf8(bytes));
  std::string result;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const std::string next = text.substr(i, 3);
    if (next == "\xef\xbf\xbe" || next == "\xef\xbf\xbf") {  // XML forbids U+FFFE and U+FFFF
      result += '?';
      i += 2;
    } else if (text[i] == '&' || text[i] == '<' || text[i] == '>') {
      result += "&#" + std::to_string(text[i]) + ";";
    } else {
      result += text[i];
    }
  }
  return result;
}

/// 1, 2 or 5 times a power of ten, which divides `range` into at most five parts.
double tick_for(double range) {
  const double power = std::pow(10, std::floor(std::log10(range / 5)));
  for (const double factor : {1, 2, 5}) {
    if (factor * power * 5 >= range) return factor * power;
  }
  return 10 * power;
}

std::string shown(double number, int digits = 9) {
  std::ostringstream text;
  text.imbue(std::locale::classic());
  text.precision(digits);
  text << number;
  return text.str();
}

std::string percent(double share) { return shown(std::round(1000 * share) / 10) + "%"; }

/// Grows downwards, a part at a time.
class Page {
 public:
  Page() { body_.imbue(std::locale::classic()); }

  void heading(const std::string& words) {
    bottom_ += 32;
    text(left, bottom_, words, "start", " font-weight=\"bold\" font-size=\"14\"");
  }

  /// Both axes start at 0.
  void chart(const Curve& curve, double last_step, double highest, const char* colour,
             bool has_dots) {
    const double top = bottom_ + 12;
    const double base = top + chart_height;
    const double tick = tick_for(highest);
    const double ticks = std::ceil(highest / tick);
    const auto x_of = [&](double step) { return left + (right - left) * step / last_step; };
    const auto y_of = [&](double value) { return base - chart_height * value / (tick * ticks); };
    for (int i = 0; i <= ticks; ++i) {
      box(left, y_of(i * tick), right - left, 1, i == 0 ? "#666" : "#ddd");
      text(left - 8, y_of(i * tick) + 4, shown(i * tick), "end");
    }
    const double step_tick = std::max(tick_for(last_step), 1.0);
    for (int i = 0; i * step_tick <= last_step; ++i) {
      box(x_of(i * step_tick), base, 1, 5, "#666");
      text(x_of(i * step_tick), base + 18, shown(i * step_tick), "middle");
    }
    text((left + right) / 2, base + 34, "step", "middle");
    body_ << "<polyline fill=\"none\" stroke-width=\"2\" stroke=\"" << colour << "\" points=\"";
    for (const auto& [step, value] : curve) body_ << x_of(step) << ',' << y_of(value) << ' ';
    body_ << "\"/>\n";
    for (const auto& [step, value] : curve) {
      if (has_dots || curve.size() == 1) box(x_of(step) - 2.5, y_of(value) - 2.5, 5, 5, colour);
    }
    bottom_ = base + 34;
  }

  /// The name comes last, where it may be as long as it likes.
  void bar(double share, const std::string& name) {
    constexpr double length = 300;
    bottom_ += 20;
    text(left - 8, bottom_, percent(share), "end");
    box(left, bottom_ - 11, length, 14, "#eee");
    box(left, bottom_ - 11, length * share, 14, iou_colour);
    text(left + length + 8, bottom_, name, "start");
  }

  [[nodiscard]] std::string svg() const {
    const std::string size = "width=\"" + shown(page_width) + "\" height=\"" + shown(bottom_ + 16);
    return "<svg xmlns=\"http://www.w3.org/2000/svg\" " + size +
           "\" font-family=\"sans-serif\" font-size=\"12\">\n<rect " + size +
           "\" fill=\"white\"/>\n" + body_.str() + "</svg>\n";
  }

 private:
  void text(double x, double y, const std::string& words, const char* anchor,
            const char* style = "") {
    body_ << "<text x=\"" << x << "\" y=\"" << y << "\" text-anchor=\"" << anchor << '"' << style
          << '>' << escaped(words) << "</text>\n";
  }

  void box(double x, double y, double width, double height, const char* colour) {
    body_ << "<rect x=\"" << x << "\" y=\"" << y << "\" width=\"" << width << "\" height=\""
          << height << "\" fill=\"" << colour << "\"/>\n";
  }

  std::ostringstream body_;
  double bottom_ = 0;
};

/// Means over runs of steps, so that the curve is smooth and the file small.
Curve loss_curve(const History& history) {
  constexpr std::size_t most_points = 150;
  const std::vector<float>& losses = history.losses;
  const std::size_t run = (losses.size() + most_points - 1) / most_points;
  Curve curve;
  for (std::size_t first = 0; first < losses.size(); first += run) {
    const std::size_t end = std::min(first + run, losses.size());
    double sum = 0;
    for (std::size_t i = first; i < end; ++i) sum += losses[i];
    if (!std::isfinite(sum)) continue;
    curve.push_back(
        {static_cast<double>(history.first_step) + 0.5 * static_cast<double>(first + end - 1),
         sum / static_cast<double>(end - first)});
  }
  return curve;
}

}  // namespace

void write_training_plot(const std::string& path, const History& history,
                         const std::string& title) {
  const double last_step = std::max(
      static_cast<double>(history.first_step) + static_cast<double>(history.losses.size()) - 1,
      1.0);
  Page page;
  page.heading("Training loss of " + title);
  const Curve losses = loss_curve(history);
  double highest = 1e-6;
  for (const auto& [step, loss] : losses) highest = std::max(highest, loss);
  page.chart(losses, last_step, highest, loss_colour, false);

  if (const Validation* const best = history.best()) {
    const std::string best_step = "step " + std::to_string(best->step);
    page.heading("Validation mIoU in percent, at best " + percent(best->mean_iou) + " at " +
                 best_step);
    Curve scores;
    for (const Validation& validation : history.validations)
      scores.push_back({static_cast<double>(validation.step), 100 * validation.mean_iou});
    page.chart(scores, last_step, 100, iou_colour, true);
    page.heading("IoU of each class at " + best_step);
    for (std::size_t i = 0; i < std::min(best->ious.size(), history.class_ids.size()); ++i) {
      if (std::isnan(best->ious[i])) continue;
      const std::string name = i < history.class_names.size() ? history.class_names[i] : "";
      page.bar(best->ious[i],
               std::to_string(history.class_ids[i]) + (name.empty() ? "" : " " + name));
    }
  }
  detail::write_atomically("write_training_plot", path, {signature, page.svg()});
}

bool is_training_plot(const std::string& path) {
  std::string start(signature.size(), '\0');
  std::error_code error;
  if (!std::filesystem::is_regular_file(path, error)) return false;
  std::ifstream(path, std::ios::binary)
      .read(start.data(), static_cast<std::streamsize>(start.size()));
  return start == signature;
}

}  // namespace lacuna::segment
