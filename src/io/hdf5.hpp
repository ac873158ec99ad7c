#pragma once

#include <lacuna/nn/state.hpp>

#include "distributed/collectives.hpp"

#include <hdf5.h>

#include <mutex>
#include <stdexcept>
#include <string>
#include <vector>

/// A thin layer over HDF5's C interface.
namespace lacuna::detail::hdf5 {

/// What deflate can reach, for a file that somebody has repacked.
constexpr double most_compression = 1100;

/// Continues a sentence about a file on which run_isolated() gave nothing.
constexpr const char* crash_report =
    "is damaged: the HDF5 library crashed or got stuck on it. Copy it again, or write it anew";

/// What went wrong, for the caller to put beside the names of the file and the entry.
struct Failure : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// HDF5 is seldom built for threads, and prints its errors unless told not to. One of these must
/// live around every other call.
class Session {
 public:
  Session() : Session({}, "HDF5") {}
  /// Collective, for a file that `ranks` read or write together.
  Session(const Communicator& ranks, const char* operation);
  ~Session();
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;

 private:
  std::unique_lock<std::recursive_mutex> lock_;
  H5E_auto2_t printer_ = nullptr;
  void* printer_data_ = nullptr;
};

[[noreturn]] void throw_last_error();

template <class Status>
Status check(Status status) {
  if (status < 0) throw_last_error();
  return status;
}

class Handle {
 public:
  explicit Handle(hid_t id) : id_(check(id)) {}
  ~Handle() { H5Idec_ref(id_); }
  Handle(const Handle&) = delete;
  Handle& operator=(const Handle&) = delete;

  operator hid_t() const { return id_; }

 private:
  hid_t id_;
};

Handle type_of(nn::ElementType type);

/// Neither has times in it, so equal contents give equal files.
Handle new_group(hid_t parent, const std::string& name);
Handle new_dataset_properties();

/// With a checksum.
void write_array(hid_t group, const std::string& name, const nn::Array& array);
/// The same for a text of any length, as a list of bytes.
void write_bytes(hid_t group, const std::string& name, const std::string& text);

std::vector<hsize_t> extents_of(hid_t space);

/// Throws unless `file_bytes` can hold the dataset's values, and they lie nowhere else. Returns the
/// bytes that they take there. A reader counts those off, since many names can lead to one dataset.
/// With `may_be_unwritten`, the caller has made sure that it has room for fill values.
std::uint64_t check_stored(hid_t dataset, std::uint64_t file_bytes, bool may_be_unwritten = false);

/// A dataset of plain numbers that has passed check_stored().
class StoredArray {
 public:
  StoredArray(hid_t group, const std::string& name, std::uint64_t file_bytes);

  [[nodiscard]] hid_t dataset() const { return dataset_; }
  [[nodiscard]] std::uint64_t stored_bytes() const { return stored_bytes_; }
  [[nodiscard]] const nn::Shape& shape() const { return shape_; }
  [[nodiscard]] nn::Array read() const;
  /// Along the first axis, which there must be.
  [[nodiscard]] nn::Array read_rows(Share rows) const;

 private:
  Handle dataset_;
  nn::ElementType type_;
  nn::Shape shape_;
  std::uint64_t stored_bytes_;
};

/// Some rows of a dataset, and a buffer that holds just those.
struct RowSelection {
  RowSelection(hid_t dataset, Share rows);
  Handle in_file;
  Handle in_memory;
};

void write_attribute(hid_t object, const char* name, const std::string& text);
void write_attribute(hid_t object, const char* name, std::int64_t number);
void write_attribute(hid_t object, const char* name, hid_t type, hid_t space, const void* values);
std::string read_text(hid_t object, const char* name);
/// From a dataset of at most `most` strings of a fixed size. None from any other.
std::vector<std::string> read_texts(hid_t dataset, std::size_t most, std::uint64_t file_bytes);
std::int64_t read_number(hid_t object, const char* name);

Handle open_to_read(const std::string& path);
/// Our files are replaced, never changed, and many cluster file systems have no locks.
void turn_off_locking(hid_t access);

std::vector<std::string> members(hid_t group);
/// Equal for two names of one object in a file.
std::string identity_of(hid_t object);
/// Refuses a link that leads elsewhere.
Handle open_member(hid_t group, const std::string& name);

}  // namespace lacuna::detail::hdf5
