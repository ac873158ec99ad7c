#pragma once

namespace lacuna::test {

/// How closely the result of several ranks agrees with that of one.
enum class Match {
  bits,          ///< the same rows in the same order, bit for bit
  bits_by_cell,  ///< the same in any order
  rounding,      ///< by cell, within 32 units in the last place of the largest value
};

}  // namespace lacuna::test
