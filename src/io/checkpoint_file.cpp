// A checkpoint is built in memory, and then written like any other file. HDF5 itself thus never
// meets a full disk, from which it cannot always recover.

#include <lacuna/io/checkpoint_file.hpp>

#include "core/fail.hpp"
#include "io/files.hpp"
#include "io/hdf5.hpp"

namespace lacuna {
namespace {

using namespace detail;
using hdf5::check;
using hdf5::Handle;

constexpr const char* format_name = "lacuna checkpoint";
constexpr std::int64_t format_version = 1;

/// Calls `visit(group name, state)` for each group of arrays.
template <class Contents, class Visit>
void for_each_group(Contents& checkpoint, const Visit& visit) {
  visit("architecture", checkpoint.architecture.settings);
  visit("model", checkpoint.model);
  visit("optimizer", checkpoint.optimizer);
  visit("extras", checkpoint.extras);
}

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

class Writer {
 public:
  std::string entry = "/";

  void write(const Checkpoint& checkpoint, std::vector<char>& image) {
    const Handle access(H5Pcreate(H5P_FILE_ACCESS));
    // The first format whose every kind of metadata has a checksum.
    check(H5Pset_libver_bounds(access, H5F_LIBVER_V110, H5F_LIBVER_V110));
    keep_image_in(access, image);
    const Handle creation(H5Pcreate(H5P_FILE_CREATE));
    check(H5Pset_obj_track_times(creation, false));
    // The driver looks for a file of this name, which cannot exist.
    const Handle file(H5Fcreate("/dev/null/lacuna", H5F_ACC_TRUNC, creation, access));
    hdf5::write_attribute(file, "format", format_name);
    hdf5::write_attribute(file, "version", format_version);
    hdf5::write_attribute(file, "network", checkpoint.architecture.name);
    for_each_group(checkpoint, [&](const char* name, const nn::State& state) {
      write_group(file, "/", name, state);
    });
    const Handle tensors = new_group(file, "tensors");
    for (const auto& [name, state] : checkpoint.tensors)
      write_group(tensors, "/tensors/", name, state);
    check(H5Fflush(file, H5F_SCOPE_GLOBAL));
  }

 private:
  static Handle new_group(hid_t parent, const std::string& name) {
    const Handle properties(H5Pcreate(H5P_GROUP_CREATE));
    check(H5Pset_obj_track_times(properties, false));
    return Handle(H5Gcreate2(parent, name.c_str(), H5P_DEFAULT, properties, H5P_DEFAULT));
  }

  void start_entry(const std::string& folder, const std::string& name) {
    entry = folder + name;
    if (name.empty() || name == "." ||
        name.find_first_of(std::string("/\0", 2)) != std::string::npos) {
      throw hdf5::Failure("its name is empty or \".\", or has a '/'");
    }
  }

  void write_group(hid_t parent, const std::string& folder, const std::string& name,
                   const nn::State& state) {
    start_entry(folder, name);
    const std::string own_folder = entry + "/";
    const Handle group = new_group(parent, name);
    for (const auto& [member, array] : state) {
      start_entry(own_folder, member);
      hdf5::write_array(group, member, array);
    }
  }
};

class Reader {
 public:
  std::string entry = "the header";

  Checkpoint read(const std::string& path) {
    file_bytes_ = open_input(operation, path).size;
    if (H5Fis_hdf5(path.c_str()) <= 0) fail<FileError>(operation, path, " is not an HDF5 file");
    const Handle access(H5Pcreate(H5P_FILE_ACCESS));
#if H5_VERSION_GE(1, 12, 1) || (H5_VERSION_GE(1, 10, 7) && !H5_VERSION_GE(1, 11, 0))
    // Checkpoints are replaced, never changed, and many cluster file systems have no locks.
    check(H5Pset_file_locking(access, false, true));
#endif
    const Handle file(H5Fopen(path.c_str(), H5F_ACC_RDONLY, access));
    check_format(file, path);

    Checkpoint checkpoint;
    checkpoint.source = path;
    entry = "the attribute 'network'";
    checkpoint.architecture.name = hdf5::read_text(file, "network");
    for_each_group(checkpoint, [&](const char* name, nn::State& state) {
      state = read_group(file, "/", name);
    });
    entry = "/tensors";
    const Handle tensors = hdf5::open_member(file, "tensors");
    for (const std::string& name : hdf5::members(tensors)) {
      checkpoint.tensors[name] = read_group(tensors, "/tensors/", name);
    }
    return checkpoint;
  }

  static constexpr const char* operation = "read_checkpoint";

 private:
  void check_format(hid_t file, const std::string& path) {
    entry = "the attribute 'format'";
    if (check(H5Aexists(file, "format")) == 0 || hdf5::read_text(file, "format") != format_name) {
      fail<FileError>(operation, path,
                      " is an HDF5 file, but its attribute 'format' does not say '", format_name,
                      "'");
    }
    entry = "the attribute 'version'";
    const std::int64_t version = hdf5::read_number(file, "version");
    if (version < 1 || version > format_version) {
      fail<FileError>(operation, path, " has format version ", version,
                      ", but this release reads version ", format_version,
                      version < 1 ? "" : "; it needs a newer Lacuna");
    }
  }

  nn::State read_group(hid_t parent, const std::string& folder, const std::string& name) {
    entry = folder + name;
    const std::string own_folder = entry + "/";
    const Handle group = hdf5::open_member(parent, name);
    nn::State state;
    for (const std::string& member : hdf5::members(group)) {
      entry = own_folder + member;
      state[member] = hdf5::read_array(group, member, file_bytes_);
    }
    return state;
  }

  std::uint64_t file_bytes_ = 0;
};

}  // namespace

void write_checkpoint(const std::string& path, const Checkpoint& checkpoint) {
  constexpr const char* operation = "write_checkpoint";
  std::vector<char> image;
  Writer writer;
  try {
    const hdf5::Session session;
    writer.write(checkpoint, image);
  } catch (const hdf5::Failure& failure) {
    fail<FileError>(operation, "cannot write ", writer.entry, " of ", path, ": ", failure.what());
  }
  write_atomically(operation, path, {{image.data(), image.size()}});
}

Checkpoint read_checkpoint(const std::string& path) {
  Reader reader;
  try {
    const hdf5::Session session;
    return reader.read(path);
  } catch (const hdf5::Failure& failure) {
    fail<FileError>(Reader::operation, path, " is damaged at ", reader.entry, ": ", failure.what());
  } catch (const InvalidArgument& error) {
    fail<FileError>(Reader::operation, path, " is damaged at ", reader.entry, ": ", error.what());
  }
}

}  // namespace lacuna
