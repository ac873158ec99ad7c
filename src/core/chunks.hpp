#pragma once

#include "core/buffer.hpp"
#include "core/fail.hpp"
#include "core/runs.hpp"

/// One kernel over many arrays. Each is cut into chunks, and a thread finds the array of its chunk
/// by a binary search. An `Entry` describes one array, and has the members `size` and
/// `first_chunk`.
namespace lacuna::detail {

template <class Entry>
struct ChunkTable {
  Buffer<Entry> entries;
  std::int64_t chunks = 0;
  std::int64_t chunk_size = 0;
};

/// Waits for `exec`.
template <class Device, class Entry>
ChunkTable<Entry> make_chunk_table(const Exec<Device>& exec, const char* operation,
                                   std::vector<Entry> entries) {
  const std::int64_t chunk_size = runs_on_host<Exec<Device>> ? 1024 : run_length;
  std::int64_t chunks = 0;
  for (Entry& entry : entries) {
    entry.first_chunk = chunks;
    chunks += ceil_divide(entry.size, chunk_size);
  }
  if (!fits_int32(chunks)) fail(operation, "got too many values, expected fewer than 2^34");
  return {upload<Device>(exec, operation, entries), chunks, chunk_size};
}

template <class Entry, class Body>
struct EachChunk {
  const Entry* entries;
  std::int64_t entry_count;
  std::int64_t chunk_size;
  Body body;

  KOKKOS_INLINE_FUNCTION auto operator()(std::int64_t chunk) const {
    std::int64_t low = 0;
    for (std::int64_t high = entry_count; high - low > 1;) {
      const std::int64_t middle = (low + high) / 2;
      (entries[middle].first_chunk <= chunk ? low : high) = middle;
    }
    const Entry entry = entries[low];
    const std::int64_t first = (chunk - entry.first_chunk) * chunk_size;
    return body(chunk, entry, first, smaller(first + chunk_size, entry.size));
  }
};

/// A function of a chunk's number, which returns `body(chunk, entry, first, end)`.
template <class Entry, class Body>
EachChunk<Entry, Body> each_chunk(const ChunkTable<Entry>& table, const Body& body) {
  return {table.entries.data, table.entries.size, table.chunk_size, body};
}

}  // namespace lacuna::detail
