#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

/// A damaged file can crash a parser that is not ours, or send it into a loop. The program runs
/// such a parser in a child process. The library does not fork unless it is told to.
namespace lacuna::detail {

void allow_child_processes();
/// False in a child.
bool may_start_child_processes();

/// Returns what `parse` returns, and throws the FileError or std::bad_alloc that it throws. Returns
/// nothing if it crashes, or computes for far longer than a file of `file_bytes` can need.
std::optional<std::string> run_isolated(std::uint64_t file_bytes,
                                        const std::function<std::string()>& parse);

}  // namespace lacuna::detail
