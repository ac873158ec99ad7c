// How a solve converged, and the plot of that.
#pragma once

#include <map>
#include <string>
#include <vector>

namespace pressure {

struct Progress {
  int iteration;
  double seconds;   ///< since the start of the set-up
  double residual;  ///< relative to the source
};

/// Its first entry marks the end of the set-up.
using History = std::vector<Progress>;

/// An SVG file of the residuals against the iterations and against the time.
void write_plot(const std::string& path, const std::map<std::string, History>& histories);

}  // namespace pressure
