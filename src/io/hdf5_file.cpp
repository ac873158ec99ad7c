// HDF5 cannot always recover from a full disk. So one process builds the file in memory, and writes
// it like any other. With several ranks or large arrays that is the skeleton, to which HDF5 then
// adds the shared arrays, a piece at a time, once there is known to be room.
//
// Those are contiguous, with a checksum of our own: HDF5 1.10 can hang or crash in a parallel write
// through a filter. MPI-IO does not report every failed write, so each rank reads its rows back.

#include "io/hdf5_file.hpp"

#include "core/draw.hpp"
#include "core/fail.hpp"
#include "distributed/native.hpp"
#include "io/files.hpp"

#include <algorithm>
#include <cstdio>
#include <optional>

namespace lacuna::detail::hdf5 {
namespace {

constexpr const char* checksum_name = "row_checksum";
constexpr std::int64_t working_bytes = 8 << 20;

/// Has HDF5's in-memory driver keep the file in a buffer that outlives it.
void keep_image_in(hid_t access, std::vector<char>& image) {
  const auto resize = [](void* /*old*/, std::size_t size, H5FD_file_image_op_t /*why*/,
                         void* buffer) -> void* {
    auto& bytes = *static_cast<std::vector<char>*>(buffer);
    try {
      bytes.resize(size);
    } catch (const std::bad_alloc&) {
      return nullptr;
    }
    return bytes.data();
  };
  H5FD_file_image_callbacks_t callbacks{};
  callbacks.image_realloc = resize;
  callbacks.image_free = [](void*, H5FD_file_image_op_t, void*) { return herr_t{0}; };
  callbacks.udata_copy = [](void* buffer) { return buffer; };
  callbacks.udata_free = [](void*) { return herr_t{0}; };
  callbacks.udata = &image;
  check(H5Pset_fapl_core(access, 1, false));
  check(H5Pset_file_image_callbacks(access, &callbacks));
}

/// The first format whose every kind of metadata has a checksum.
void choose_format(hid_t access) {
  check(H5Pset_libver_bounds(access, H5F_LIBVER_V110, H5F_LIBVER_V110));
}

/// HDF5 cannot close a file once it has run out of memory, and then crashes as the process ends.
/// So this claims the image's memory beforehand, and makes sure of some more for HDF5's own
/// buffers.
void make_room(std::vector<char>& image, std::int64_t bytes) {
  try {
    image.reserve(bytes);
    // Unlike a new-expression, a call of the operator is not optimised away.
    ::operator delete(::operator new(working_bytes + 3 * std::min(bytes, working_bytes)));
  } catch (const std::bad_alloc&) {
    throw Failure("out of memory");
  }
}

std::vector<char> build_image(std::int64_t most_bytes, const std::function<void(hid_t)>& write) {
  std::vector<char> image;
  make_room(image, most_bytes);
  {
    const Handle access(H5Pcreate(H5P_FILE_ACCESS));
    choose_format(access);
    keep_image_in(access, image);
    const Handle creation(H5Pcreate(H5P_FILE_CREATE));
    check(H5Pset_obj_track_times(creation, false));
    // The driver looks for a file of this name, which cannot exist.
    const Handle file(H5Fcreate("/dev/null/lacuna", H5F_ACC_TRUNC, creation, access));
    write(file);
    check(H5Fflush(file, H5F_SCOPE_GLOBAL));
  }
  return image;
}

std::int64_t row_bytes_of(nn::ElementType type, const nn::Shape& shape) {
  std::int64_t bytes = nn::size_of(type);
  for (std::size_t axis = 1; axis < shape.size(); ++axis) bytes *= shape[axis];
  return bytes;
}

/// A sum of a hash of each row and its number, which thus does not depend on how they are shared.
std::uint64_t hash_rows(const char* bytes, std::int64_t row_bytes, Share rows) {
  std::uint64_t sum = 0;
  for (std::int64_t row = 0; row < rows.count; ++row) {
    std::uint64_t hash = rows.first + row + 1;
    for (std::int64_t at = 0; at < row_bytes; at += 8) {
      std::uint64_t word = 0;
      std::memcpy(&word, bytes + row * row_bytes + at, std::min<std::int64_t>(8, row_bytes - at));
      hash = mix(mix(hash) + word);
    }
    sum += hash;
  }
  return sum;
}

std::int64_t checksum_of(const Communicator& ranks, std::uint64_t own) {
  // In halves, so that the signed sums cannot overflow.
  std::vector<std::int64_t> halves = {static_cast<std::int64_t>(own >> 32),
                                      static_cast<std::int64_t>(own & 0xffffffff)};
  all_reduce(ranks, "checksum", halves, Combine::sum);
  return static_cast<std::int64_t>((static_cast<std::uint64_t>(halves[0]) << 32) + halves[1]);
}

/// One rank's part of a shared array, which it handles in pieces of `working_bytes`.
struct Part {
  const SharedArray& array;
  std::vector<char>& buffer;  ///< for a piece; all parts share it
  std::int64_t row_bytes;
  std::int64_t piece_rows;
  std::int64_t first_row = 0;
  std::int64_t total_rows = 0;
  std::int64_t pieces = 0;  ///< the most that any rank has
  std::uint64_t own_hash = 0;
  std::int64_t checksum = 0;

  Part(const Communicator& ranks, const char* operation, const SharedArray& shared,
       std::vector<char>& room)
      : array(shared),
        buffer(room),
        row_bytes(row_bytes_of(shared.rows.type, shared.rows.shape)),
        piece_rows(
            std::max<std::int64_t>(working_bytes / std::max<std::int64_t>(row_bytes, 1), 1)) {
    const nn::Shape& shape = array.rows.shape;
    const std::string form = array.path + nn::to_string({shape.begin() + 1, shape.end()});
    compare(ranks, operation, "the names, types or widths of their arrays",
            {static_cast<std::int64_t>(std::hash<std::string>()(form)),
             static_cast<int>(array.rows.type)});
    const Tally rows = tally(ranks, operation, shape.front(), shape.front());
    first_row = rows.before;
    total_rows = rows.total;
    pieces = (rows.most + piece_rows - 1) / piece_rows;
    buffer.resize(
        std::max<std::size_t>(buffer.size(), std::min(piece_rows, shape[0]) * row_bytes + 1));
    for (std::int64_t index = 0; index < pieces; ++index) {
      own_hash += hash_rows(buffer.data(), row_bytes, load(index));
    }
    checksum = checksum_of(ranks, own_hash);
  }

  /// Its rows in the dataset.
  [[nodiscard]] Share piece(std::int64_t index) const {
    const std::int64_t rows = array.rows.shape.front();
    const std::int64_t first = std::min(index * piece_rows, rows);
    return {first_row + first, std::min(piece_rows, rows - first)};
  }

  /// The same, and puts them in the buffer.
  [[nodiscard]] Share load(std::int64_t index) const {
    const Share rows = piece(index);
    array.rows.read(rows.first - first_row, rows.count, buffer.data());
    return rows;
  }

  [[nodiscard]] Handle create(hid_t file) const {
    std::vector<hsize_t> extents(array.rows.shape.begin(), array.rows.shape.end());
    extents.front() = total_rows;
    const Handle space(H5Screate_simple(static_cast<int>(extents.size()), extents.data(), nullptr));
    const Handle properties = new_dataset_properties();
    check(H5Pset_fill_time(properties, H5D_FILL_TIME_NEVER));
    const Handle type =
        array.stores_bytes ? Handle(H5Tcopy(H5T_NATIVE_UINT8)) : type_of(array.rows.type);
    return Handle(
        H5Dcreate2(file, array.path.c_str(), type, space, H5P_DEFAULT, properties, H5P_DEFAULT));
  }

  /// Returns what went wrong, if anything, since it must go on through every collective call.
  [[nodiscard]] std::optional<Failure> write(hid_t file, hid_t transfer) const {
    const Handle dataset = create(file);
    if (!array.stores_bytes) write_attribute(dataset, checksum_name, checksum);
    for (const std::string& path : array.other_paths) {
      check(H5Lcreate_hard(dataset, ".", file, path.c_str(), H5P_DEFAULT, H5P_DEFAULT));
    }
    std::optional<Failure> failure;
    for (std::int64_t index = 0; index < pieces; ++index) {
      const Share rows = load(index);
      const char* const values = buffer.data();
      const RowSelection selection(dataset, rows);
      // HDF5 would take a rank that converts types out of the collective call.
      const auto* const wide = reinterpret_cast<const std::int32_t*>(values);
      const std::vector<std::uint8_t> bytes(wide, wide + (array.stores_bytes ? rows.count : 0));
      const void* const data = bytes.empty() ? values : static_cast<const void*>(bytes.data());
      try {
        check(H5Dwrite(dataset, Handle(H5Dget_type(dataset)), selection.in_memory,
                       selection.in_file, transfer, data));
      } catch (const Failure& caught) {
        failure = caught;
      }
    }
    return failure;
  }

  void read_back(hid_t file) const {
    const Handle dataset(H5Dopen2(file, array.path.c_str(), H5P_DEFAULT));
    std::uint64_t hash = 0;
    for (std::int64_t index = 0; index < pieces; ++index) {
      const Share rows = piece(index);
      const RowSelection selection(dataset, rows);
      if (rows.count * row_bytes > 0) {
        check(H5Dread(dataset, type_of(array.rows.type), selection.in_memory, selection.in_file,
                      H5P_DEFAULT, buffer.data()));
      }
      hash += hash_rows(buffer.data(), row_bytes, rows);
    }
    if (hash != own_hash) throw Failure(array.path + " reads back differently; is the disk full?");
  }
};

void write_parts(hid_t file, hid_t transfer, const std::vector<Part>& parts,
                 std::optional<Failure>& failure) {
  for (const Part& part : parts) {
    if (auto found = part.write(file, transfer)) failure = std::move(found);
  }
}

void add_to_file(const char* operation, const std::string& path, const Communicator& ranks,
                 const std::vector<Part>& parts) {
  open_input(operation, path);  // names the cause if a rank does not share the directory
  const Handle access(H5Pcreate(H5P_FILE_ACCESS));
  const Handle transfer(H5Pcreate(H5P_DATASET_XFER));
  choose_format(access);
  turn_off_locking(access);
#if defined(LACUNA_ENABLE_MPI)
  if (ranks.is_distributed()) {
    check(H5Pset_fapl_mpio(access, native_communicator(ranks), MPI_INFO_NULL));
    check(H5Pset_dxpl_mpio(transfer, H5FD_MPIO_COLLECTIVE));
  }
#endif
  agree(ranks, operation, "the file that they open");
  std::optional<Failure> failure;
  {
    const Handle file(H5Fopen(path.c_str(), H5F_ACC_RDWR, access));
    write_parts(file, transfer, parts, failure);
    check(H5Fflush(file, H5F_SCOPE_GLOBAL));
  }
  if (failure) throw Failure(*failure);
  agree(ranks, operation, "the file that they close");
  const Handle file = open_to_read(path);
  agree(ranks, operation, "the file that they read back");  // a rank that fails removes it
  for (const Part& part : parts) part.read_back(file);
}

void write_pending(const char* operation, const std::string& path, const Communicator& ranks,
                   const std::function<void(hid_t)>& write_skeleton,
                   const std::vector<SharedArray>& shared, std::int64_t skeleton_bytes) {
  std::vector<char> buffer;
  std::vector<Part> parts;
  std::int64_t bytes = 0;
  for (const SharedArray& array : shared) {
    const Part& part = parts.emplace_back(ranks, operation, array, buffer);
    bytes += part.total_rows * part.row_bytes + metadata_bytes * (1 + array.other_paths.size());
  }
  const bool is_streamed = !parts.empty() && (ranks.is_distributed() || bytes > working_bytes);
  std::optional<PendingFile> file;
  if (ranks.rank() == 0) {
    const std::vector<char> image =
        build_image(skeleton_bytes + (is_streamed ? 0 : bytes), [&](hid_t in_memory) {
          write_skeleton(in_memory);
          std::optional<Failure> failure;
          if (!is_streamed) write_parts(in_memory, H5P_DEFAULT, parts, failure);
          if (failure) throw Failure(*failure);
        });
    file.emplace(operation, path).append({image.data(), image.size()});
    if (is_streamed) {
      file->check_room(bytes);
      file->sync();
    }
  }
  if (is_streamed) {
    const std::string temporary = broadcast(ranks, operation, file ? file->temporary_path() : "");
    try {
      add_to_file(operation, temporary, ranks, parts);
    } catch (...) {
      // This rank's error could end the job before rank 0 has removed the file.
      static_cast<void>(std::remove(temporary.c_str()));
      throw;
    }
  }
  agree(ranks, operation, "the file that they finish");
  if (file) file->commit();
}

}  // namespace

SharedArray::SharedArray(std::string own_path, const nn::Array& array)
    : path(std::move(own_path)), rows{array.type(), array.shape(), {}} {
  rows.read = [&array](std::int64_t first, std::int64_t count, void* to) {
    const std::int64_t bytes = row_bytes_of(array.type(), array.shape());
    std::copy_n(static_cast<const char*>(array.data()) + first * bytes, count * bytes,
                static_cast<char*>(to));
  };
}

void write_file(const char* operation, const std::string& path, const Communicator& ranks,
                const std::function<void(hid_t)>& write_skeleton,
                const std::vector<SharedArray>& shared, std::int64_t skeleton_bytes) {
  ranks.together([&] {
    try {
      const Session session(ranks, operation);
      write_pending(operation, path, ranks, write_skeleton, shared, skeleton_bytes);
    } catch (const Failure& failure) {
      fail<FileError>(operation, "cannot write ", path, ": ", failure.what());
    }
    agree(ranks, operation, "the file that they wrote");  // none goes on before it is in place
  });
}

void check_rows(const Communicator& ranks, hid_t dataset, const nn::Array& rows,
                std::int64_t first_row) {
  if (check(H5Aexists(dataset, checksum_name)) == 0) return;
  const auto own_hash = [&] {
    return hash_rows(static_cast<const char*>(rows.data()), row_bytes_of(rows.type(), rows.shape()),
                     {first_row, rows.shape().front()});
  };
  if (rows.shape().empty() ||
      checksum_of(ranks, own_hash()) != read_number(dataset, checksum_name)) {
    throw Failure(std::string("its values do not match its attribute '") + checksum_name + "'");
  }
}

}  // namespace lacuna::detail::hdf5
