// A little-endian 64-bit length, a JSON header of that length, and then the tensors' bytes.

#include <lacuna/io/safetensors.hpp>

#include "core/fail.hpp"
#include "io/files.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>

namespace lacuna {
namespace {

using detail::fail;
using Json = nlohmann::json;
using nn::ElementType;

constexpr const char* operation = "read_safetensors";
constexpr std::uint64_t most_header_bytes = 100'000'000;
constexpr int most_nesting = 8;

struct Entry {
  std::string name;
  ElementType type;
  nn::Shape shape;
  std::uint64_t begin;
  std::uint64_t end;
  bool has_bytes;  ///< one to a value, to be widened
};

Json read_header(detail::InputFile& file, const std::string& path) {
  std::uint64_t length = 0;
  file.stream.read(reinterpret_cast<char*>(&length), sizeof(length));
  if (!file.stream || length > std::min(file.size - sizeof(length), most_header_bytes)) {
    fail<FileError>(operation, path, " is cut short or is no safetensors file: it has ", file.size,
                    " bytes, and announces a header of ", length);
  }
  std::string text(length, '\0');
  file.stream.read(text.data(), static_cast<std::streamsize>(length));
  const auto limit_nesting = [&](int depth, Json::parse_event_t /*event*/, Json& /*value*/) {
    if (depth > most_nesting)
      fail<FileError>(operation, "the header of ", path, " is nested too deeply");
    return true;
  };
  Json header = Json::parse(text, limit_nesting, false);
  if (!header.is_object()) fail<FileError>(operation, "the header of ", path, " is no JSON object");
  return header;
}

bool is_list_of_counts(const Json& entry, const char* key) {
  const auto is_count = [](const Json& value) {
    return value.is_number_unsigned() && value.get<std::uint64_t>() < std::uint64_t{1} << 48;
  };
  return entry.contains(key) && entry[key].is_array() &&
         std::all_of(entry[key].begin(), entry[key].end(), is_count);
}

Entry describe(const std::string& name, const Json& entry, std::uint64_t data_bytes,
               const std::string& path) {
  static const std::map<std::string, ElementType> types = {
      {"F64", ElementType::float64},   {"F32", ElementType::float32}, {"F16", ElementType::float16},
      {"BF16", ElementType::bfloat16}, {"I32", ElementType::int32},   {"I64", ElementType::int64},
      {"BOOL", ElementType::int32},    {"U8", ElementType::int32}};
  const auto refuse = [&](const auto&... why) {
    fail<FileError>(operation, "entry '", name, "' of ", path, " ", why...);
  };
  if (!is_list_of_counts(entry, "shape") || !is_list_of_counts(entry, "data_offsets") ||
      entry["data_offsets"].size() != 2 || !entry.contains("dtype") ||
      !entry["dtype"].is_string()) {
    refuse("lacks a valid dtype, shape or data_offsets");
  }
  const auto dtype = entry["dtype"].get<std::string>();
  if (types.count(dtype) == 0)
    refuse("has type ", dtype, ", expected F64, F32, F16, BF16, I32, I64, BOOL or U8");
  Entry described{name,
                  types.at(dtype),
                  entry["shape"].get<nn::Shape>(),
                  entry["data_offsets"][0],
                  entry["data_offsets"][1],
                  dtype == "BOOL" || dtype == "U8"};
  auto bytes = static_cast<double>(described.has_bytes ? 1 : size_of(described.type));
  double bound = 1;
  for (const std::int64_t extent : described.shape) {
    bytes *= static_cast<double>(extent);
    bound *= static_cast<double>(std::max<std::int64_t>(extent, 1));
  }
  if (described.end > data_bytes) refuse("ends past the file, which is cut short");
  if (bound > 0x1p52 || described.begin > described.end ||
      bytes != static_cast<double>(described.end - described.begin)) {
    refuse("has bytes ", described.begin, " to ", described.end, ", which do not fit its shape ",
           nn::to_string(described.shape));
  }
  return described;
}

}  // namespace

nn::State read_safetensors(const std::string& path) {
  detail::InputFile file = detail::open_input(operation, path);
  const Json header = read_header(file, path);
  const auto start = static_cast<std::uint64_t>(file.stream.tellg());
  std::vector<Entry> entries;
  for (const auto& item : header.items()) {
    if (item.key() == "__metadata__") continue;
    entries.push_back(describe(item.key(), item.value(), file.size - start, path));
  }
  std::sort(entries.begin(), entries.end(), [](const Entry& a, const Entry& b) {
    return std::pair(a.begin, a.end) < std::pair(b.begin, b.end);
  });

  nn::State state;
  std::uint64_t position = 0;
  for (const Entry& entry : entries) {
    if (entry.begin != position) {
      fail<FileError>(operation, "entry '", entry.name, "' of ", path, " starts at byte ",
                      entry.begin, ", expected ", position,
                      ": entries may neither overlap nor leave gaps");
    }
    nn::Array& array = state[entry.name] = nn::Array(entry.type, entry.shape);
    file.stream.read(static_cast<char*>(array.data()),
                     static_cast<std::streamsize>(entry.end - entry.begin));
    if (entry.has_bytes) {
      const auto* const bytes = static_cast<const std::uint8_t*>(array.data());
      array = nn::Array(std::vector<std::int32_t>(bytes, bytes + array.size()), entry.shape);
    }
    if (!file.stream) fail<FileError>(operation, "cannot read entry '", entry.name, "' of ", path);
    position = entry.end;
  }
  if (start + position != file.size) {
    fail<FileError>(operation, path, " has ", file.size - start - position,
                    " bytes after its last entry");
  }
  return state;
}

}  // namespace lacuna
