#include "io/points/laz.hpp"

#include <laszip/laszip_api.h>

#include <algorithm>
#include <sstream>

namespace lacuna::detail::points {
namespace {

/// One reader or writer of LASzip.
class Coder {
 public:
  /// A failure throws FileError, with `subject` and then LASzip's own words.
  Coder(const char* call, std::string subject) : call_(call), subject_(std::move(subject)) {
    if (laszip_create(&handle_) != 0) throw std::bad_alloc();
    laszip_get_point_pointer(handle_, &point_);
  }
  ~Coder() {
    laszip_close_reader(handle_);
    laszip_close_writer(handle_);
    laszip_destroy(handle_);
  }
  Coder(const Coder&) = delete;
  Coder& operator=(const Coder&) = delete;

  [[nodiscard]] laszip_POINTER get() const { return handle_; }
  [[nodiscard]] laszip_point& point() const { return *point_; }

  void check(laszip_I32 status) const {
    if (status == 0) return;
    laszip_CHAR* cause = nullptr;
    laszip_get_error(handle_, &cause);
    fail<FileError>(call_, subject_, ": ", printable(cause != nullptr ? cause : ""));
  }

 private:
  const char* call_;
  std::string subject_;
  laszip_POINTER handle_ = nullptr;
  laszip_point* point_ = nullptr;
};

struct Compressor : Coder {
  Compressor(std::size_t format, std::size_t point_bytes, std::size_t chunk_rows)
      : Coder("write_labels", "cannot compress the points") {
    check(laszip_request_native_extension(get(), 1));
    check(laszip_set_point_type_and_size(get(), format, point_bytes));
    check(laszip_set_chunk_size(get(), chunk_rows));
  }
  /// `out` must outlive this.
  void start(std::ostream& out) const { check(laszip_open_writer_stream(get(), out, 1, 1)); }
};

/// Calls `copy(member, offset in the record, bytes)` for the fields that both hold alike.
template <class Copy>
void for_each_plain_field(std::size_t format, laszip_point& point, const Copy& copy) {
  constexpr std::size_t waveform_bytes = 29;
  const LasFormat& layout = las_formats[format];
  if (format < first_wide_format) {
    copy(&point, 0, 20);
  } else {
    copy(&point, 0, 14);
    copy(&point.extended_classification, 16, 1);
    copy(&point.user_data, 17, 1);
    copy(&point.extended_scan_angle, 18, 2);
    copy(&point.point_source_ID, 20, 2);
  }
  if (layout.time != 0) copy(&point.gps_time, layout.time, 8);
  if (layout.colour != 0) copy(point.rgb, layout.colour, 6);
  if (layout.infrared != 0) copy(&point.rgb[3], layout.infrared, 2);
  if (format == 4 || format == 5 || format >= 9)
    copy(point.wave_packet, layout.bytes - waveform_bytes, waveform_bytes);
  if (point.num_extra_bytes > 0) copy(point.extra_bytes, layout.bytes, point.num_extra_bytes);
}

void to_record(std::size_t format, laszip_point& point, char* record) {
  for_each_plain_field(format, point, [record](void* member, std::size_t at, std::size_t bytes) {
    std::memcpy(record + at, member, bytes);
  });
  if (format < first_wide_format) return;
  record[14] =
      static_cast<char>(point.extended_return_number | point.extended_number_of_returns << 4);
  record[15] =
      static_cast<char>(point.extended_classification_flags | point.extended_scanner_channel << 4 |
                        point.scan_direction_flag << 6 | point.edge_of_flight_line << 7);
}

void from_record(std::size_t format, const char* record, laszip_point& point) {
  for_each_plain_field(format, point, [record](void* member, std::size_t at, std::size_t bytes) {
    std::memcpy(member, record + at, bytes);
  });
  if (format < first_wide_format) return;
  const auto returns = load<std::uint8_t>(record + 14);
  const auto flags = load<std::uint8_t>(record + 15);
  point.extended_point_type = 1;
  point.extended_return_number = returns & 15;
  point.extended_number_of_returns = returns >> 4;
  point.extended_classification_flags = flags & 15;
  point.extended_scanner_channel = flags >> 4 & 3;
  point.scan_direction_flag = flags >> 6 & 1;
  point.edge_of_flight_line = flags >> 7;
  // LASzip wants these three in their old places too.
  point.synthetic_flag = flags & 1;
  point.keypoint_flag = flags >> 1 & 1;
  point.withheld_flag = flags >> 2 & 1;
}

class LazBody : public Body {
 public:
  LazBody(std::string path, const LasHeader& header)
      : path_(std::move(path)),
        format_(header.format),
        point_bytes_(header.point_bytes),
        points_(header.points) {}

  [[nodiscard]] Bytes read(std::size_t first, std::size_t count) const override {
    const Coder coder(operation, printable(path_) + " has points that LASzip cannot decompress");
    laszip_BOOL is_compressed = 0;
    coder.check(laszip_open_reader(coder.get(), path_.c_str(), &is_compressed));
    if (las_formats[format_].bytes + coder.point().num_extra_bytes != point_bytes_)
      fail<FileError>(operation, printable(path_), " compresses other fields than its format has");
    if (first > 0 && count > 0) coder.check(laszip_seek_point(coder.get(), first));
    std::string records;
    for (std::size_t row = 0; row < count; ++row) {
      // By steps, since nothing has yet borne out the header's count.
      if (row * point_bytes_ == records.size())
        records.resize(std::min(count, std::max(2 * row, (1 << 23) / point_bytes_)) * point_bytes_);
      coder.check(laszip_read_point(coder.get()));
      to_record(format_, coder.point(), &records[row * point_bytes_]);
    }
    // LASzip checks a chunk only when it goes on to the next.
    if (count > 0 && first + count < points_) coder.check(laszip_read_point(coder.get()));
    return keep(std::move(records));
  }

 private:
  std::string path_;
  std::size_t format_;
  std::size_t point_bytes_;
  std::size_t points_;
};

/// LASzip would read a file that is cut short as far as it goes, and believe any count.
void check_chunks(Source& source, const LasHeader& header) {
  const auto record = std::find_if(header.records.begin(), header.records.end(),
                                   [](const LasRecord& own) { return own.is_laszip(); });
  const std::string about = record == header.records.end() ? "" : source.read(record->data, 40);
  if (about.size() < 40 || record->bytes < 40)
    source.refuse("is marked as compressed, but lacks the record that LASzip writes about that");
  constexpr std::uint16_t wide_point_item = 10;
  if ((load<std::uint16_t>(&about[34]) == wide_point_item) != (header.format >= first_wide_format))
    source.refuse("compresses other fields than its format has");
  const bool has_chunks = load<std::uint16_t>(about.data()) >= 2;
  if (!has_chunks || header.points == 0) return;

  const std::string pointer = source.read(header.first_point, 8);
  if (pointer.size() < 8) source.refuse("is cut short before its points");
  auto table = load<std::uint64_t>(pointer.data());
  // A program that wrote to a pipe has put it at the end.
  if (table == UINT64_MAX) table = load<std::uint64_t>(source.read(source.size() - 8, 8).data());
  const std::string lead = source.read(table, 8);
  if (table <= header.first_point || lead.size() < 8)
    source.refuse("is cut short: it lacks the table of chunks that ends compressed points");
  const std::uint64_t chunks = load<std::uint32_t>(&lead[4]);
  const std::uint64_t each = load<std::uint32_t>(&about[12]);
  const bool sizes_vary = each == UINT32_MAX;
  if (load<std::uint32_t>(lead.data()) != 0 || each == 0 || chunks > source.size() / 4 ||
      (!sizes_vary && chunks != (header.points + each - 1) / each)) {
    source.refuse("counts ", header.points, " points in its header, which does not fit its table ",
                  "of ", chunks, " compressed chunks");
  }
}

/// Takes the bytes of a writer, but tells it the position that its owner sets.
class PretendFile : public std::streambuf {
 public:
  std::uint64_t position = 8;  // to LASzip, chunks from 0 on are none
  std::string since_last_seek;

 protected:
  pos_type seekoff(off_type /*offset*/, std::ios::seekdir /*from*/,
                   std::ios::openmode /*mode*/) override {
    return static_cast<off_type>(position);
  }
  pos_type seekpos(pos_type to, std::ios::openmode /*mode*/) override {
    position = static_cast<off_type>(to);
    since_last_seek.clear();
    return to;
  }
  int_type overflow(int_type byte) override {
    since_last_seek += traits_type::to_char_type(byte);
    return byte;
  }
};

}  // namespace

bool has_laszip() { return true; }

std::shared_ptr<const Body> open_laz(Source& source, const LasHeader& header) {
  check_chunks(source, header);
  return std::make_shared<LazBody>(source.path(), header);
}

std::string LazEncoder::description() const {
  const Compressor coder(format_, point_bytes_, chunk_rows);
  laszip_U8* bytes = nullptr;  // they belong to the coder
  laszip_U32 size = 0;
  coder.check(laszip_create_laszip_vlr(coder.get(), &bytes, &size));
  return {reinterpret_cast<const char*>(bytes), size};
}

std::string LazEncoder::chunk(std::string_view records) const {
  std::ostringstream out;
  const Compressor coder(format_, point_bytes_, chunk_rows);
  coder.start(out);
  for (std::size_t at = 0; at < records.size(); at += point_bytes_) {
    from_record(format_, &records[at], coder.point());
    coder.check(laszip_write_point(coder.get()));
  }
  coder.check(laszip_close_writer(coder.get()));
  const std::string bytes = out.str();
  return bytes.substr(8, load<std::uint64_t>(bytes.data()) - 8);
}

// The table is compressed too, and LASzip makes it only from the positions at which its own chunks
// end. So it writes chunks of one point here, and is told that they end where the real ones do.
std::string LazEncoder::chunk_table(const std::vector<std::uint64_t>& chunk_bytes) const {
  if (chunk_bytes.empty()) return {"\0\0\0\0\0\0\0\0", 8};  // a version and a count
  PretendFile file;
  std::ostream out(&file);
  const Compressor coder(format_, point_bytes_, 1);
  coder.start(out);
  for (const std::uint64_t bytes : chunk_bytes) {
    coder.check(laszip_write_point(coder.get()));  // which ends the chunk before
    file.position += bytes;
  }
  coder.check(laszip_close_writer(coder.get()));
  const std::string& table = file.since_last_seek;
  if (table.size() < 8 || load<std::uint64_t>(table.data()) != chunk_bytes.size() << 32)
    fail<FileError>("write_labels", "this version of LASzip gave no table of chunks; write .las");
  return table;
}

}  // namespace lacuna::detail::points
