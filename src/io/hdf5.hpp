#pragma once

#include <lacuna/nn/state.hpp>

#include <hdf5.h>

#include <mutex>
#include <stdexcept>
#include <string>
#include <vector>

/// A thin layer over HDF5's C interface.
namespace lacuna::detail::hdf5 {

/// What went wrong, for the caller to put beside the names of the file and the entry.
struct Failure : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// HDF5 is seldom built for threads, and prints its errors unless told not to. One of these must
/// live around every other call.
class Session {
 public:
  Session();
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

/// With a checksum.
void write_array(hid_t group, const std::string& name, const nn::Array& array);
/// Refuses, before allocating, data that the file of `file_bytes` cannot hold or that lies
/// elsewhere.
nn::Array read_array(hid_t group, const std::string& name, std::uint64_t file_bytes);

void write_attribute(hid_t object, const char* name, const std::string& text);
void write_attribute(hid_t object, const char* name, std::int64_t number);
std::string read_text(hid_t object, const char* name);
std::int64_t read_number(hid_t object, const char* name);

std::vector<std::string> members(hid_t group);
/// Refuses a link that leads elsewhere.
Handle open_member(hid_t group, const std::string& name);

}  // namespace lacuna::detail::hdf5
