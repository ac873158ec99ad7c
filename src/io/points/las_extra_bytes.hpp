#pragma once

#include "io/points/las_header.hpp"

namespace lacuna::detail::points {

/// The columns that the records describe in the bytes of each point after its standard fields.
/// A description that cannot be right gives columns with a fault, and leaves the points readable.
std::vector<Column> extra_columns(Source& source, const LasHeader& header);

}  // namespace lacuna::detail::points
