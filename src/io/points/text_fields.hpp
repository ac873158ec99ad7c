#pragma once

#include "io/points/words.hpp"

#include <cmath>

/// One line of a table, as people and spreadsheets write it.
namespace lacuna::detail::points {

/// What follows the mark, if the line is a comment.
std::optional<std::string_view> comment_in(std::string_view line);

enum class Comments { drop, keep };

/// Without blanks or quotes around them. The delimiter ' ' stands for any run of blanks. Stops a
/// little past the most columns.
void split_fields(std::string_view line, char delimiter, Words& fields,
                  Comments comments = Comments::drop);

/// The count without the empty ones at the end.
std::size_t filled(const Words& fields);

struct Numeral {
  double value = NAN;
  char decimal = 0;  ///< the decimal mark that it implies, if any
};

/// An empty field, "NA" and the like are NaN. With both marks the later is the decimal one. One
/// mark alone separates thousands only if `decimal` is the other, and it stands where such marks
/// do.
std::optional<Numeral> parse_field(std::string_view field, std::optional<char> decimal = {});

}  // namespace lacuna::detail::points
