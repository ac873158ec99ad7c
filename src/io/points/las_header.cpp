#include "io/points/las_header.hpp"

#include <algorithm>
#include <cmath>

namespace lacuna::detail::points {
namespace {

std::vector<LasRecord> list_records(Source& source, std::uint64_t at, std::uint64_t end,
                                    std::uint32_t count, bool are_extended) {
  constexpr std::size_t most_records = 1 << 16;
  const std::size_t lead_bytes = are_extended ? 60 : 54;
  std::vector<LasRecord> records;
  while (records.size() < std::min<std::size_t>(count, most_records) && at < end &&
         end - at >= lead_bytes) {
    const std::string lead = source.read(at, lead_bytes);
    const std::uint64_t bytes =
        are_extended ? load<std::uint64_t>(&lead[20]) : load<std::uint16_t>(&lead[20]);
    const std::string user(&lead[2], std::find(&lead[2], &lead[18], '\0'));
    records.push_back({user, load<std::uint16_t>(&lead[18]), at, at + lead_bytes, bytes});
    at += lead_bytes;
    at += std::min(bytes, end - at);
  }
  return records;
}

void check_header(const Source& source, const LasHeader& header, bool counts_extended) {
  if (header.format >= las_formats.size())
    source.refuse("has the point format ", header.format, ", expected 0 to 10");
  if (header.point_bytes < las_formats[header.format].bytes) {
    source.refuse("has points of ", header.point_bytes, " bytes, but their format needs ",
                  las_formats[header.format].bytes);
  }
  for (int axis = 0; axis < 3; ++axis) {
    if (header.scale[axis] == 0 || !std::isfinite(header.scale[axis] + header.shift[axis])) {
      source.refuse("has the scale ", header.scale[axis], " and the offset ", header.shift[axis],
                    " for ", "xyz"[axis], ", expected finite numbers, and a scale other than 0");
    }
  }
  if (!header.is_compressed)
    source.check_room(header.first_point, header.points, header.point_bytes);
  source.check_rows(header.points);
  const bool has_trailer = header.waveforms != 0 || counts_extended;
  // A writer that was stopped early has not yet put the count in the header.
  const std::uint64_t room = (source.size() - header.first_point) / header.point_bytes;
  if (!header.is_compressed && !has_trailer && room > header.points)
    source.refuse("counts ", header.points, " points in its header, but holds ", room);
}

}  // namespace

LasHeader read_las_header(Source& source) {
  constexpr std::size_t oldest_bytes = 227;
  constexpr std::size_t long_bytes = 375;  // from 1.4 on, which is all that is read of 1.5's
  const std::string text = source.read(0, long_bytes);
  if (!starts_with(text, "LASF"))
    source.refuse("is not a LAS file: expected it to start with LASF");
  if (text.size() < oldest_bytes) source.refuse("is cut short inside its header");
  const char* const at = text.data();
  const auto format = load<std::uint8_t>(at + las_offset::format);
  LasHeader header{load<std::uint16_t>(at + 94),
                   load<std::uint32_t>(at + las_offset::first_point),
                   format & 0x3fU,
                   load<std::uint16_t>(at + 105),
                   load<std::uint32_t>(at + 107),
                   load<std::array<double, 3>>(at + 131),
                   load<std::array<double, 3>>(at + 155),
                   (format & 0xc0) != 0};
  const int major = load<std::uint8_t>(at + 24);
  const int minor = load<std::uint8_t>(at + 25);
  if (major != 1 || minor > 5) source.refuse("is LAS ", major, ".", minor, ", expected 1.0 to 1.5");
  if (header.bytes < (minor >= 4 ? long_bytes : oldest_bytes) ||
      header.first_point < header.bytes) {
    source.refuse("has a header of ", header.bytes, " bytes and points from byte ",
                  header.first_point, ", which LAS 1.", minor, " cannot");
  }
  if (header.first_point > source.size()) source.refuse("is cut short before its points");
  if (minor >= 3 && header.bytes >= 235)
    header.waveforms = load<std::uint64_t>(at + las_offset::waveforms);
  const auto count = load<std::uint32_t>(at + las_offset::records);
  header.records = list_records(source, header.bytes, header.first_point, count, false);
  header.has_all_records = header.records.size() == count;
  const auto extended = minor >= 4 ? load<std::uint32_t>(at + las_offset::extended_records) : 0;
  if (minor >= 4) {
    header.extended_records =
        list_records(source, load<std::uint64_t>(at + las_offset::first_extended_record),
                     source.size(), extended, true);
    header.has_all_records = header.has_all_records && header.extended_records.size() == extended;
    const auto points = load<std::uint64_t>(at + 247);
    if (header.points != 0 && points != 0 && points != header.points)
      source.refuse("counts both ", header.points, " and ", points, " points in its header");
    header.points = std::max(header.points, points);
  }
  check_header(source, header, extended != 0);
  return header;
}

}  // namespace lacuna::detail::points
