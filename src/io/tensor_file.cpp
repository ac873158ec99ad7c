#include "io/tensor_file.hpp"

#include "core/arithmetic.hpp"
#include "core/fail.hpp"
#include "distributed/collectives.hpp"
#include "io/files.hpp"

#include <array>
#include <optional>

namespace lacuna::detail {
namespace {

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "tensor files are little-endian");

constexpr std::int32_t magic = 0x33ff1101;
constexpr std::int32_t most_dimensions = 16;

struct TypeInfo {
  const char* name;
  int bytes;
};

/// In order of id, from 1.
constexpr std::array<TypeInfo, 10> types = {{{"int32", 4},
                                             {"float16", 2},
                                             {"float32", 4},
                                             {"int64", 8},
                                             {"uint64", 8},
                                             {"uint32", 4},
                                             {"int8", 1},
                                             {"uint8", 1},
                                             {"uint16", 2},
                                             {"int16", 2}}};

const TypeInfo& info(FileType type) { return types.at(static_cast<std::size_t>(type) - 1); }

/// In double, which cannot overflow, and is exact for any file that can exist.
double data_bytes(const TensorFile& tensor) {
  double bytes = info(tensor.type).bytes;
  for (const std::int64_t extent : tensor.shape) bytes *= static_cast<double>(extent);
  return bytes;
}

}  // namespace

std::string to_string(FileType type) { return info(type).name; }

std::string describe(const TensorFile& tensor) {
  std::string extents;
  for (const std::int64_t extent : tensor.shape) {
    extents += (extents.empty() ? "" : ", ") + std::to_string(extent);
  }
  return to_string(tensor.type) + " [" + extents + "]";
}

bool is_tensor_file(const std::string& path) {
  std::int32_t word = 0;
  open_input("read_tensor_file", path).stream.read(reinterpret_cast<char*>(&word), sizeof word);
  return word == magic;
}

TensorFile read_tensor_file(const std::string& path) { return read_tensor_share(path, {}); }

TensorFile read_tensor_share(const std::string& path, const Communicator& ranks) {
  constexpr const char* name = "read_tensor_file";
  InputFile file = open_input(name, path);
  const auto next_word = [&] {
    std::int32_t word = 0;
    if (!file.stream.read(reinterpret_cast<char*>(&word), sizeof word)) {
      fail<FileError>(name, path, " is cut short inside its header");
    }
    return word;
  };
  if (next_word() != magic) {
    fail<FileError>(name, path, " is not a tensor file: expected it to start with 01 11 ff 33");
  }
  const std::int32_t dimensions = next_word();
  const std::int32_t type = next_word();
  if (dimensions < 1 || dimensions > most_dimensions) {
    fail<FileError>(name, path, " has ", dimensions, " dimensions, expected 1 to ",
                    most_dimensions);
  }
  if (type < 1 || type > static_cast<std::int32_t>(types.size())) {
    fail<FileError>(name, path, " has type id ", type, ", expected 1 to ", types.size());
  }

  TensorFile tensor;
  tensor.type = static_cast<FileType>(type);
  for (int axis = 0; axis < dimensions; ++axis) {
    tensor.shape.push_back(next_word());
    if (tensor.shape.back() < 0) {
      fail<FileError>(name, path, " has the negative extent ", tensor.shape.back());
    }
  }
  const std::uint64_t held = file.size - sizeof(std::int32_t) * (3 + dimensions);
  if (static_cast<double>(held) != data_bytes(tensor)) {
    fail<FileError>(name, path, " holds ", held, " bytes of data, which is too ",
                    static_cast<double>(held) < data_bytes(tensor) ? "few" : "many", " for the ",
                    describe(tensor), " in its header");
  }
  const std::int64_t row_bytes = held / larger<std::int64_t>(tensor.shape.front(), 1);
  const Share rows = even_share(tensor.shape.front(), ranks);
  tensor.bytes.resize(rows.count * row_bytes);
  file.stream.seekg(rows.first * row_bytes, std::ios::cur);
  if (!file.stream.read(tensor.bytes.data(), rows.count * row_bytes)) {
    fail<FileError>(name, "cannot read all of ", path);
  }
  return tensor;
}

void write_tensor_file(const std::string& path, const TensorFile& tensor) {
  write_tensor_shares(path, tensor, {});
}

void write_tensor_shares(const std::string& path, const TensorFile& share,
                         const Communicator& ranks) {
  constexpr const char* name = "write_tensor_file";
  std::vector<std::int32_t> header = {magic, static_cast<std::int32_t>(share.shape.size()),
                                      static_cast<std::int32_t>(share.type)};
  for (const std::int64_t extent : share.shape) {
    if (!fits_int32(extent)) fail<FileError>(name, describe(share), " is too large for ", path);
    header.push_back(static_cast<std::int32_t>(extent));
  }
  const std::int64_t bytes = all_reduce(ranks, name, share.bytes.size(), Combine::sum);
  if (static_cast<double>(bytes) != data_bytes(share))
    fail(name, "got ", bytes, " bytes, which is not a ", describe(share));
  std::optional<PendingFile> file;
  if (ranks.rank() == 0) {
    file.emplace(name, path)
        .append(
            {reinterpret_cast<const char*>(header.data()), header.size() * sizeof(std::int32_t)});
  }
  relay_to_first(ranks, name, {share.bytes.data(), share.bytes.size()},
                 [&](std::string_view piece) { file->append(piece); });
  if (file) file->commit();
}

}  // namespace lacuna::detail
