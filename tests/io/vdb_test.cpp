// with_openvdb.py holds the values to OpenVDB itself. These are the cases that it cannot reach.

#include <lacuna/io/vdb.hpp>

#include "support/catch.hpp"
#include "support/files.hpp"
#include "support/full_disk.hpp"
#include "support/tensors.hpp"

namespace lacuna::test {
namespace {

VdbGrid<double> two_vectors() {
  return {make_tensor<double>(on_x({-1, 3}), {0.1, 2, 3, 4, 5, 1e300}, {}, 3),
          {VdbTransform::uniform(0.1, {1, 2, 3}), Background::by_channel({0.1, 0, -7})}};
}

/// The same file as OpenVDB writes it to a stream, where it cannot fill in the grids' offsets.
std::string without_offsets(std::string bytes) {
  bytes[20] = 0;
  const std::string tree_end = "_5_4_3";
  for (auto at = bytes.find(tree_end); at != std::string::npos; at = bytes.find(tree_end, at + 1))
    bytes.replace(at + tree_end.size() + 4, 24, 24, '\0');
  return bytes;
}

}  // namespace

TEST_CASE("OpenVDB grids keep every bit of a double, and lie where their stride puts them") {
  const Instance exec;
  const Scratch directory;
  const std::string path = directory.path("two.vdb");
  const VdbGrid<double> coarse = {make_tensor<double>(on_x({5}), {0.3}, {{}, 1, {4, 1, 2}}),
                                  {VdbTransform::uniform(2, {10, 0, 0}), -0.7}};
  write_vdb<double>(exec, path, {{"u", two_vectors()}, {"coarse", coarse}});
  for (const auto& file :
       {path, directory.write("stream.vdb", without_offsets(read_bytes(path)))}) {
    CHECK(vdb_grid_names(file) == std::vector<std::string>{"coarse", "u"});
    const auto u = read_vdb<double>(exec, file, "u");
    CHECK(cells_of(u.tensor.coords()) == on_x({-1, 3}));
    CHECK(values_of(u.tensor) == values_of(two_vectors().tensor));
    CHECK(u.properties.background.values() == Values{0.1, 0, -7});
    CHECK(u.properties.transform.axes == two_vectors().properties.transform.axes);
  }
  const VdbProperties read = read_vdb<float>(exec, path, "coarse").properties;
  CHECK((read.background.is_uniform() && read.background.first() == -0.7));
  CHECK(read.transform.origin == std::array<double, 3>{13, 0, 1});
  CHECK(read.transform.axes == VdbTransform{{{{8, 0, 0}, {0, 2, 0}, {0, 0, 4}}}}.axes);
}

TEST_CASE("a grid that cannot be written leaves the OpenVDB file as it was") {
  const Scratch directory;
  const std::string path = directory.write("kept.vdb", "earlier");
  const auto write = [&](const VdbGrid<double>& grid) {
    write_vdb<double>(Instance(), path, {{"a", grid}});
  };
  const auto one = make_tensor<double>(on_x({0}), {1});
  const Background with_sign = Background::with_sign({3});
  const auto far_apart =
      make_tensor<double>({{0, 0, 0, 0}, {0, 1 << 20, 1 << 20, 1 << 20}}, {1, 1});
  CHECK_FAILS(InvalidArgument, "2 channels", write({make_tensor<double>({}, {}, {}, 2)}));
  CHECK_FAILS(InvalidArgument, "2 samples", write({make_tensor<double>({}, {}, {{}, 2})}));
  CHECK_FAILS(InvalidArgument, "background of 3 values", write({one, two_vectors().properties}));
  CHECK_FAILS(InvalidArgument, "signed background", write({two_vectors().tensor, {{}, with_sign}}));
  CHECK_FAILS(InvalidArgument, "not finite", write({one, {VdbTransform::uniform(NAN), {}}}));
  CHECK_FAILS(FileError, "singular", write({one, {VdbTransform::uniform(0), {}}}));
  CHECK_FAILS(FileError, "spans more than", write({far_apart, {{}, with_sign}}));
  CHECK_FAILS(FileError, "File too large", (FullDisk(4000), write({one})));
  CHECK((read_bytes(path) == "earlier" && directory.file_count() == 1));
}

TEST_CASE("a damaged OpenVDB file is refused or read, and never overruns a buffer") {
  const Instance exec;
  const Scratch directory;
  const std::string path = directory.path("grid.vdb");
  write_vdb<double>(exec, path, {{"u", two_vectors()}});
  const std::string whole = read_bytes(path);
  const auto read = [&](const std::string& bytes) {
    std::filesystem::remove(directory.path("bad.vdb"));  // to overwrite it would wait for the disk
    return error_of<FileError>([&] { read_vdb<double>(exec, directory.write("bad.vdb", bytes)); });
  };
  CHECK_THAT(read("ply\nformat ascii 1.0\n"), mentions("not an OpenVDB file"));
  CHECK_THAT(read(std::string(whole).replace(8, 1, "\xf0")), mentions("version 240"));
  for (const std::string& form : {whole, without_offsets(whole)}) {
    for (std::size_t size = 8; size < form.size(); size += 97)
      CHECK_THAT(read(form.substr(0, size)), mentions("cut short"));
  }
  // The format has no checksums, so a changed value goes unnoticed. Most zeros are masks.
  int refused = 0;
  for (std::size_t at = 0; at < whole.size(); ++at) {
    if (whole[at] == 0 && at % 41 != 0 && at + 300 < whole.size()) continue;
    std::string bytes = whole;
    bytes[at] = static_cast<char>(bytes[at] ^ (at % 2 == 0 ? 0x80 : 0x01));
    refused += read(bytes).find("cannot read") != std::string::npos ? 1 : 0;
  }
  CHECK(refused > 500);
}

}  // namespace lacuna::test
