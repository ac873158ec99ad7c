#include "io/hdf5.hpp"

#include <lacuna/config.hpp>

#include "distributed/mpi_access.hpp"
#include "io/hdf5_quiet.hpp"

#include <algorithm>
#include <atomic>

namespace lacuna::detail::hdf5 {
namespace {

using nn::ElementType;

constexpr hsize_t most_chunk_bytes = 4 << 20;
constexpr std::size_t most_text_bytes = 1 << 16;

std::recursive_mutex& library_mutex() {
  static std::recursive_mutex mutex;
  return mutex;
}

#if defined(LACUNA_ENABLE_MPI)
/// A parallel HDF5 calls MPI as it starts, if that is running, even to read a plain file.
void start_library() {
  static std::atomic<bool> has_started{false};
  if (has_started) return;
  const std::lock_guard<std::recursive_mutex> lock(library_mutex());
  const MpiAccess access = is_mpi_running() ? access_mpi("HDF5's first use") : MpiAccess();
  has_started = H5open() >= 0;
}

[[maybe_unused]] const auto started_with_communicators = start_mpi_client = start_library;
#endif

hid_t new_16_bit_type(std::size_t mantissa_bits) {
  const std::size_t exponent_bits = 15 - mantissa_bits;
  const hid_t type = check(H5Tcopy(H5T_NATIVE_FLOAT));
  H5Tset_fields(type, 15, mantissa_bits, exponent_bits, 0, mantissa_bits);
  H5Tset_size(type, 2);
  H5Tset_ebias(type, (std::size_t{1} << (exponent_bits - 1)) - 1);
  return type;
}

/// Numbers of any other kind are widened.
ElementType element_type_for(hid_t stored) {
  for (const auto type :
       {ElementType::float32, ElementType::float16, ElementType::bfloat16, ElementType::int32}) {
    if (H5Tequal(stored, type_of(type)) > 0) return type;
  }
  const H5T_class_t kind = H5Tget_class(stored);
  if ((kind != H5T_FLOAT && kind != H5T_INTEGER) || H5Tget_size(stored) > 8) {
    throw Failure("it does not hold plain numbers");
  }
  return kind == H5T_FLOAT ? ElementType::float64 : ElementType::int64;
}

std::vector<hsize_t> chunk_for(std::vector<hsize_t> extents, hsize_t value_bytes) {
  hsize_t room = most_chunk_bytes / value_bytes;
  for (auto extent = extents.rbegin(); extent != extents.rend(); ++extent) {
    // Even parts, since HDF5 stores the last chunk whole.
    const hsize_t parts = (*extent + room - 1) / room;
    *extent = (*extent + parts - 1) / parts;
    room = std::max<hsize_t>(room / *extent, 1);
  }
  return extents;
}

void write_dataset(hid_t group, const std::string& name, hid_t type,
                   const std::vector<hsize_t>& extents, const void* values) {
  const int rank = static_cast<int>(extents.size());
  const bool has_values = std::count(extents.begin(), extents.end(), 0) == 0;
  const Handle space(H5Screate_simple(rank, extents.data(), nullptr));
  const Handle properties = new_dataset_properties();
  if (rank == 0) {
    // A single number cannot be chunked. In the dataset's header, that header's checksum covers it.
    check(H5Pset_layout(properties, H5D_COMPACT));
  } else if (has_values) {
    check(H5Pset_chunk(properties, rank, chunk_for(extents, H5Tget_size(type)).data()));
    check(H5Pset_fletcher32(properties));
  }
  const Handle dataset(
      H5Dcreate2(group, name.c_str(), type, space, H5P_DEFAULT, properties, H5P_DEFAULT));
  if (has_values) check(H5Dwrite(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, values));
}

void write_single(hid_t object, const char* name, hid_t type, const void* value) {
  write_attribute(object, name, type, Handle(H5Screate(H5S_SCALAR)), value);
}

hid_t space_for_rows(hid_t space, std::int64_t rows) {
  std::vector<hsize_t> extents = extents_of(space);
  extents.front() = rows;
  return H5Screate_simple(static_cast<int>(extents.size()), extents.data(), nullptr);
}

Handle open_single(hid_t object, const char* name) {
  if (check(H5Aexists(object, name)) == 0) throw Failure("it is missing");
  const Handle attribute(H5Aopen(object, name, H5P_DEFAULT));
  if (H5Sget_simple_extent_npoints(Handle(H5Aget_space(attribute))) != 1) {
    throw Failure("it is not a single value");
  }
  H5Iinc_ref(attribute);
  return Handle(static_cast<hid_t>(attribute));
}

}  // namespace

Session::Session(const Communicator& ranks, const char* operation)
    : lock_(lock_on_all_ranks(ranks, operation, library_mutex())) {
#if defined(LACUNA_ENABLE_MPI)
  start_library();
#endif
  H5Eget_auto2(H5E_DEFAULT, &printer_, &printer_data_);
  H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);
}

Session::~Session() { H5Eset_auto2(H5E_DEFAULT, printer_, printer_data_); }

void stay_quiet() { H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr); }

void throw_last_error() {
  std::string cause;
  const auto keep_innermost = [](unsigned /*depth*/, const H5E_error2_t* error, void* text) {
    auto& kept = *static_cast<std::string*>(text);
    if (kept.empty() && error->desc != nullptr) kept = error->desc;
    return herr_t{0};
  };
  H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, keep_innermost, &cause);
  throw Failure(cause.empty() ? "HDF5 reported an error" : cause);
}

Handle type_of(ElementType type) {
  if (type == ElementType::float16) return Handle(new_16_bit_type(10));
  if (type == ElementType::bfloat16) return Handle(new_16_bit_type(7));
  if (type == ElementType::float64) return Handle(H5Tcopy(H5T_NATIVE_DOUBLE));
  if (type == ElementType::float32) return Handle(H5Tcopy(H5T_NATIVE_FLOAT));
  return Handle(H5Tcopy(type == ElementType::int32 ? H5T_NATIVE_INT32 : H5T_NATIVE_INT64));
}

Handle new_group(hid_t parent, const std::string& name) {
  const Handle properties(H5Pcreate(H5P_GROUP_CREATE));
  check(H5Pset_obj_track_times(properties, false));
  return Handle(H5Gcreate2(parent, name.c_str(), H5P_DEFAULT, properties, H5P_DEFAULT));
}

Handle new_dataset_properties() {
  const hid_t properties = check(H5Pcreate(H5P_DATASET_CREATE));
  H5Pset_obj_track_times(properties, false);
  return Handle(properties);
}

void write_array(hid_t group, const std::string& name, const nn::Array& array) {
  write_dataset(group, name, type_of(array.type()), {array.shape().begin(), array.shape().end()},
                array.data());
}

void write_bytes(hid_t group, const std::string& name, const std::string& text) {
  write_dataset(group, name, H5T_NATIVE_UINT8, {hsize_t{text.size()}}, text.data());
}

std::vector<hsize_t> extents_of(hid_t space) {
  std::vector<hsize_t> extents(check(H5Sget_simple_extent_ndims(space)));
  check(H5Sget_simple_extent_dims(space, extents.data(), nullptr));
  return extents;
}

std::uint64_t check_stored(hid_t dataset, std::uint64_t file_bytes, bool may_be_unwritten) {
  const Handle properties(H5Dget_create_plist(dataset));
  if (H5Pget_layout(properties) == H5D_VIRTUAL || H5Pget_external_count(properties) != 0) {
    throw Failure("its values lie in another file");
  }
  const Handle space(H5Dget_space(dataset));
  const std::vector<hsize_t> extents = extents_of(space);
  auto bytes = static_cast<double>(H5Tget_size(Handle(H5Dget_type(dataset))));
  for (const hsize_t extent : extents) bytes *= static_cast<double>(extent);
  for (int i = 0; i < H5Pget_nfilters(properties); ++i) {
    const H5Z_filter_t filter =
        H5Pget_filter2(properties, i, nullptr, nullptr, nullptr, 0, nullptr, nullptr);
    if (H5Zfilter_avail(filter) > 0) continue;
    throw Failure("it is compressed with the filter " + std::to_string(filter) +
                  ", which this HDF5 lacks; write it with gzip instead");
  }
  const bool is_compressed = H5Pget_nfilters(properties) > 1 ||
                             (H5Pget_nfilters(properties) == 1 &&
                              H5Pget_filter2(properties, 0, nullptr, nullptr, nullptr, 0, nullptr,
                                             nullptr) != H5Z_FILTER_FLETCHER32);
  const auto held = std::min<std::uint64_t>(H5Dget_storage_size(dataset), file_bytes);
  if (H5Sget_simple_extent_type(space) == H5S_NULL ||
      (!may_be_unwritten &&
       bytes > static_cast<double>(held) * (is_compressed ? most_compression : 1))) {
    throw Failure("the file does not hold all the values of its shape " +
                  nn::to_string({extents.begin(), extents.end()}));
  }
  return held;
}

StoredArray::StoredArray(hid_t group, const std::string& name, std::uint64_t file_bytes)
    : dataset_(open_member(group, name)) {
  if (H5Iget_type(dataset_) != H5I_DATASET) throw Failure("it is not a dataset");
  type_ = element_type_for(Handle(H5Dget_type(dataset_)));
  stored_bytes_ = check_stored(dataset_, file_bytes);
  const std::vector<hsize_t> extents = extents_of(Handle(H5Dget_space(dataset_)));
  shape_.assign(extents.begin(), extents.end());
}

nn::Array StoredArray::read() const {
  nn::Array array(type_, shape_);
  if (array.size() > 0)
    check(H5Dread(dataset_, type_of(type_), H5S_ALL, H5S_ALL, H5P_DEFAULT, array.data()));
  return array;
}

nn::Array StoredArray::read_rows(Share rows) const {
  nn::Shape shape = shape_;
  shape.front() = rows.count;
  nn::Array array(type_, shape);
  if (array.size() == 0) return array;
  const RowSelection selection(dataset_, rows);
  check(H5Dread(dataset_, type_of(type_), selection.in_memory, selection.in_file, H5P_DEFAULT,
                array.data()));
  return array;
}

RowSelection::RowSelection(hid_t dataset, Share rows)
    : in_file(H5Dget_space(dataset)), in_memory(space_for_rows(in_file, rows.count)) {
  const std::vector<hsize_t> counts = extents_of(in_memory);
  std::vector<hsize_t> starts(counts.size());
  starts.front() = rows.first;
  if (rows.count == 0) {
    check(H5Sselect_none(in_file));
    check(H5Sselect_none(in_memory));
  } else {
    check(H5Sselect_hyperslab(in_file, H5S_SELECT_SET, starts.data(), nullptr, counts.data(),
                              nullptr));
  }
}

void write_attribute(hid_t object, const char* name, hid_t type, hid_t space, const void* values) {
  const Handle attribute(H5Acreate2(object, name, type, space, H5P_DEFAULT, H5P_DEFAULT));
  check(H5Awrite(attribute, type, values));
}

void write_attribute(hid_t object, const char* name, const std::string& text) {
  if (text.size() >= most_text_bytes) throw Failure("its text is too long");
  const Handle type(H5Tcopy(H5T_C_S1));
  check(H5Tset_size(type, text.size() + 1));
  write_single(object, name, type, text.c_str());
}

void write_attribute(hid_t object, const char* name, std::int64_t number) {
  write_single(object, name, H5T_NATIVE_INT64, &number);
}

std::string read_text(hid_t object, const char* name) {
  const Handle attribute = open_single(object, name);
  const Handle type(H5Aget_type(attribute));
  if (H5Tget_class(type) != H5T_STRING || H5Tget_size(type) > most_text_bytes) {
    throw Failure("it is not a short text");
  }
  if (H5Tis_variable_str(type) > 0) {  // as h5py writes them
    char* held = nullptr;
    check(H5Aread(attribute, type, &held));
    std::string text = held != nullptr ? held : "";
    H5free_memory(held);
    if (text.size() > most_text_bytes) throw Failure("it is not a short text");
    return text;
  }
  std::vector<char> letters(H5Tget_size(type) + 1);
  check(H5Aread(attribute, type, letters.data()));
  return letters.data();
}

std::vector<std::string> read_texts(hid_t dataset, std::size_t most, std::uint64_t file_bytes) {
  const Handle type(H5Dget_type(dataset));
  const std::size_t count = check(H5Sget_simple_extent_npoints(Handle(H5Dget_space(dataset))));
  if (H5Tget_class(type) != H5T_STRING || H5Tis_variable_str(type) != 0 || count > most) return {};
  check_stored(dataset, file_bytes);
  const std::size_t size = H5Tget_size(type);
  std::string letters(count * size, '\0');
  check(H5Dread(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, letters.data()));
  std::vector<std::string> texts;
  for (std::size_t at = 0; at < letters.size(); at += size)
    texts.push_back(letters.substr(at, std::min(letters.find('\0', at) - at, size)));
  return texts;
}

std::int64_t read_number(hid_t object, const char* name) {
  std::int64_t number = 0;
  check(H5Aread(open_single(object, name), H5T_NATIVE_INT64, &number));
  return number;
}

Handle open_to_read(const std::string& path) {
  const Handle access(H5Pcreate(H5P_FILE_ACCESS));
  turn_off_locking(access);
  return Handle(H5Fopen(path.c_str(), H5F_ACC_RDONLY, access));
}

void turn_off_locking([[maybe_unused]] hid_t access) {
#if H5_VERSION_GE(1, 12, 1) || (H5_VERSION_GE(1, 10, 7) && !H5_VERSION_GE(1, 11, 0))
  check(H5Pset_file_locking(access, false, true));
#endif
}

std::vector<std::string> members(hid_t group) {
  std::vector<std::string> names;
  const auto note = [](hid_t /*group*/, const char* name, const H5L_info_t* /*link*/, void* list) {
    static_cast<std::vector<std::string>*>(list)->emplace_back(name);
    return herr_t{0};
  };
  check(H5Literate(group, H5_INDEX_NAME, H5_ITER_NATIVE, nullptr, note, &names));
  return names;
}

std::string identity_of(hid_t object) {
#if H5_VERSION_GE(1, 12, 0)
  H5O_info2_t info;
  check(H5Oget_info3(object, &info, H5O_INFO_BASIC));
  return {reinterpret_cast<const char*>(&info.token), sizeof info.token};
#else
  H5O_info_t info;
  check(H5Oget_info2(object, &info, H5O_INFO_BASIC));
  return std::to_string(info.addr);
#endif
}

Handle open_member(hid_t group, const std::string& name) {
  if (check(H5Lexists(group, name.c_str(), H5P_DEFAULT)) == 0) throw Failure("it is missing");
  H5L_info_t link;
  check(H5Lget_info(group, name.c_str(), &link, H5P_DEFAULT));
  if (link.type != H5L_TYPE_HARD) throw Failure("it is a link to somewhere else");
  return Handle(H5Oopen(group, name.c_str(), H5P_DEFAULT));
}

}  // namespace lacuna::detail::hdf5
