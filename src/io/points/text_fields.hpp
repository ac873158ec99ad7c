#pragma once

#include "io/points/words.hpp"

#include <cmath>

/// One line of a table, as people and spreadsheets write it.
namespace lacuna::detail::points {

/// What follows the mark, if the line is a comment.
std::optional<std::string_view> comment_in(std::string_view line);

/// Whether the line starts as in "#12", which may be the name of a point.
bool is_number_sign(std::string_view line);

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

/// An empty field, "NA" and the like are NaN. Spaces and apostrophes may separate thousands. A
/// point or a comma does so if another mark follows it, or if `decimal` is the other.
std::optional<Numeral> parse_field(std::string_view field, std::optional<char> decimal = {});

}  // namespace lacuna::detail::points
