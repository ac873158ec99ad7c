#pragma once

#include <lacuna/io/point_reader.hpp>

#include "core/fail.hpp"
#include "io/files.hpp"
#include "io/in_order.hpp"
#include "io/labels/label_files.hpp"

/// The formats of write_labels(), and what they share.
namespace lacuna::detail::labels {

constexpr const char* operation = "write_labels";

void write_las(PendingFile& out, const LabelledFile& file);
void write_laz(PendingFile& out, const LabelledFile& file);
void check_las(const std::string& path, const LabelledFile& file);
void write_ply(PendingFile& out, const LabelledFile& file);
void write_csv(PendingFile& out, const LabelledFile& file);
void write_top_view(PendingFile& out, const LabelledFile& file);

template <class Value>
void append(std::string& bytes, const Value& value) {
  bytes.append(reinterpret_cast<const char*>(&value), sizeof(value));
}

/// Calls `take(make(first, count))` for each block of rows, in order. `make` runs on any thread.
template <class Make, class Take>
void for_each_block(const LabelledFile& file, const Make& make, const Take& take) {
  constexpr std::size_t block = PointReader::block_rows;
  const std::size_t rows = file.table.rows;
  for_each_in_order(
      (rows + block - 1) / block, file.workers,
      [&](std::size_t i) { return make(i * block, std::min(block, rows - i * block)); },
      [&](std::size_t /*i*/, const auto& made) {
        take(made);
        if (file.after_block) file.after_block();
      });
}

/// The same for blocks that are bytes of the file.
inline void write_blocks(PendingFile& out, const LabelledFile& file,
                         const std::function<std::string(std::size_t, std::size_t)>& make) {
  for_each_block(file, make, [&](const std::string& bytes) { out.append(bytes); });
}

}  // namespace lacuna::detail::labels
