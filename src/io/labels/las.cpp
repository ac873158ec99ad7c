// A copy of a LAS or LAZ file with other classes. All else is copied as bytes, so fields and
// records that mean nothing here survive too.

#include "io/labels/writers.hpp"
#include "io/points/laz.hpp"

#include <algorithm>

namespace lacuna::detail::labels {
namespace {

using points::first_wide_format;
using points::LasHeader;
using points::LasRecord;
using points::LazEncoder;
using points::Source;
namespace las_offset = points::las_offset;

template <class Value>
void store(std::string& bytes, std::size_t at, Value value) {
  std::memcpy(&bytes[at], &value, sizeof value);
}

/// For the few bytes that are known only at the end.
void patch(const PendingFile& out, std::uint64_t at, const std::string& bytes) {
  std::fstream file(out.temporary_path(), std::ios::binary | std::ios::in | std::ios::out);
  file.seekp(static_cast<std::streamoff>(at));
  if (!file.write(bytes.data(), static_cast<std::streamsize>(bytes.size())).flush())
    fail<FileError>(operation, "cannot write ", out.temporary_path());
}

/// These say where the input's compressed chunks lie, which is no longer so.
bool describes_compression(const LasRecord& record) {
  return record.is_laszip() || record.user == "copc";
}

std::int32_t largest_class(const LasHeader& header) {
  return header.format < first_wide_format ? 31 : 255;
}

class Copier {
 public:
  Copier(PendingFile& out, const LabelledFile& file, bool compresses)
      : out_(out),
        file_(file),
        source_(file.table.path, none_, operation),
        header_(read_las_header(source_)),
        compresses_(compresses),
        recodes_(compresses || header_.is_compressed),
        lead_(source_.read(0, header_.bytes)) {}

  void write() {
    if (header_.points != file_.table.rows) source_.refuse("changed while it was labelled");
    append(lead_);
    write_records();
    if (compresses_) {
      write_chunks();
    } else {
      for_each_block(
          file_, [this](std::size_t first, std::size_t count) { return classified(first, count); },
          [this](const std::string& records) { append(records); });
    }
    if (recodes_) {
      write_trailer();
    } else {
      copy(written_, source_.size());
    }
    store<std::uint8_t>(lead_, las_offset::format, header_.format | (compresses_ ? 0x80 : 0));
    patch(out_, 0, lead_);
  }

 private:
  void append(std::string_view bytes) {
    out_.append(bytes);
    written_ += bytes.size();
  }

  void copy(std::uint64_t begin, std::uint64_t end) {
    constexpr std::uint64_t piece = 1 << 22;
    for (; begin < end; begin += piece) append(source_.read(begin, std::min(piece, end - begin)));
  }

  void write_records() {
    if (!recodes_) return copy(header_.bytes, header_.first_point);
    std::uint32_t count = 0;
    std::uint64_t end = header_.bytes;
    for (const LasRecord& record : header_.records) {
      end = record.data + record.bytes;
      if (describes_compression(record)) continue;
      copy(record.start, end);
      ++count;
    }
    if (compresses_) append(LazEncoder(header_).description());
    copy(end, header_.first_point);
    store<std::uint32_t>(lead_, las_offset::records, count + (compresses_ ? 1 : 0));
    store<std::uint32_t>(lead_, las_offset::first_point, written_);
  }

  /// In the older formats, three flags share the byte.
  [[nodiscard]] std::string classified(std::size_t first, std::size_t count) const {
    const std::size_t stride = header_.point_bytes;
    std::string records(file_.table.body->read(first, count).get(), count * stride);
    const ClassIds ids = file_.labels(first, count);
    const std::int32_t mask = largest_class(header_);
    const std::size_t offset = header_.format < first_wide_format ? 15 : 16;
    for (std::size_t row = 0; row < count; ++row) {
      // Only a point that is not finite can have another id. To LAS, 0 means never classified.
      const std::int32_t id = ids[row] >= 0 && ids[row] <= mask ? ids[row] : 0;
      char& byte = records[row * stride + offset];
      byte = static_cast<char>((byte & ~mask) | id);
    }
    return records;
  }

  void write_chunks() {
    static_assert(PointReader::block_rows % LazEncoder::chunk_rows == 0);
    const LazEncoder encoder(header_);
    const std::uint64_t start = written_;
    std::string pointer(8, '\0');
    append(pointer);
    std::vector<std::uint64_t> sizes;
    const auto compress = [&](std::size_t first, std::size_t count) {
      const std::string records = classified(first, count);
      const std::size_t each = LazEncoder::chunk_rows * header_.point_bytes;
      std::vector<std::string> chunks;
      for (std::size_t at = 0; at < records.size(); at += each)
        chunks.push_back(encoder.chunk(std::string_view(records).substr(at, each)));
      return chunks;
    };
    for_each_block(file_, compress, [&](const std::vector<std::string>& chunks) {
      for (const std::string& chunk : chunks) {
        append(chunk);
        sizes.push_back(chunk.size());
      }
    });
    store(pointer, 0, written_);
    patch(out_, start, pointer);
    append(encoder.chunk_table(sizes));
  }

  /// LAS 1.3 has waveforms after the points, and later versions count them among their extended
  /// records.
  void write_trailer() {
    const std::uint64_t start = written_;
    std::uint32_t count = 0;
    bool has_waveforms_left = header_.waveforms > header_.first_point;
    for (const LasRecord& record : header_.extended_records) {
      if (describes_compression(record)) continue;
      if (record.start == header_.waveforms) {
        store(lead_, las_offset::waveforms, written_);
        has_waveforms_left = false;
      }
      copy(record.start, record.data + record.bytes);
      ++count;
    }
    if (!header_.extended_records.empty()) {
      store<std::uint64_t>(lead_, las_offset::first_extended_record, count == 0 ? 0 : start);
      store(lead_, las_offset::extended_records, count);
    }
    if (!has_waveforms_left) return;
    store(lead_, las_offset::waveforms, written_);
    copy(header_.waveforms, source_.size());
  }

  PendingFile& out_;
  const LabelledFile& file_;
  PointFileOptions none_;
  Source source_;
  LasHeader header_;
  bool compresses_;
  bool recodes_;
  std::string lead_;  ///< the header as it is to be
  std::uint64_t written_ = 0;
};

bool are_whole(const std::vector<LasRecord>& records, std::uint64_t end) {
  return std::all_of(records.begin(), records.end(),
                     [end](const LasRecord& record) { return record.bytes <= end - record.data; });
}

}  // namespace

void check_las(const std::string& path, const LabelledFile& file) {
  if (file.table.format != "las") {
    fail<FileError>(operation, "cannot write ", path, ": LAS and LAZ are written as a copy of the ",
                    "scan, and ", file.table.path, " is neither; write .ply or .csv");
  }
  const bool compresses = has_extension(path, ".laz");
  if (compresses && !points::has_laszip()) {
    fail<FileError>(operation, "cannot write ", path,
                    ": this build has LACUNA_ENABLE_LAZ off; write .las, or build with LASzip");
  }
  const PointFileOptions none;
  Source source(file.table.path, none, operation);
  const LasHeader header = read_las_header(source);
  for (const auto& [id, name] : file.classes) {
    if (id >= 0 && id <= largest_class(header)) continue;
    source.refuse("has the point format ", header.format, ", which holds classes up to ",
                  largest_class(header), ", but the model has class ", id, ". Write .ply or .csv",
                  id <= 255 ? ", or convert the scan to point format 6 or later" : "");
  }
  if ((compresses || header.is_compressed) &&
      !(header.has_all_records && are_whole(header.records, header.first_point) &&
        are_whole(header.extended_records, source.size())))
    source.refuse("has damaged variable length records, which ", path, " could not keep");
}

void write_las(PendingFile& out, const LabelledFile& file) { Copier(out, file, false).write(); }

void write_laz(PendingFile& out, const LabelledFile& file) { Copier(out, file, true).write(); }

}  // namespace lacuna::detail::labels
