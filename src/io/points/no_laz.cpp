// For a build without LASzip.

#include "io/points/laz.hpp"

namespace lacuna::detail::points {
namespace {

[[noreturn]] void refuse_writing(std::size_t format, std::size_t bytes) {
  fail<FileError>("write_labels", "cannot compress points of format ", format, " and ", bytes,
                  " bytes: this build has LACUNA_ENABLE_LAZ off");
}

}  // namespace

bool has_laszip() { return false; }

std::shared_ptr<const Body> open_laz(Source& source, const LasHeader& /*header*/) {
  source.refuse(
      "is compressed as LAZ, and this build has LACUNA_ENABLE_LAZ off. Build with LASzip, or "
      "convert it with `laszip -i in.laz -o out.las` or `pdal translate in.laz out.las`");
}

std::string LazEncoder::description() const { refuse_writing(format_, point_bytes_); }

std::string LazEncoder::chunk(std::string_view /*records*/) const {
  refuse_writing(format_, point_bytes_);
}

std::string LazEncoder::chunk_table(const std::vector<std::uint64_t>& /*chunk_bytes*/) const {
  refuse_writing(format_, point_bytes_);
}

}  // namespace lacuna::detail::points
