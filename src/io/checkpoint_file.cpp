#include <lacuna/io/checkpoint_file.hpp>

#include "core/fail.hpp"
#include "io/checkpoint_rows.hpp"
#include "io/child_process.hpp"
#include "io/files.hpp"
#include "io/hdf5_file.hpp"
#include "io/read_network.hpp"
#include "io/tensor_entries.hpp"
#include "nn/state_checks.hpp"

namespace lacuna {
namespace {

using namespace detail;
using hdf5::check;
using hdf5::Handle;

constexpr const char* format_name = "lacuna checkpoint";
/// A file that needs nothing of this version says 1.
constexpr std::int64_t format_version = 2;
constexpr const char* settings_group = "settings";  ///< a file may lack it
constexpr const char* ranks_group = "ranks";        ///< and this

/// Calls `visit(group name, state)` for each group of arrays.
template <class Contents, class Visit>
void for_each_group(Contents& checkpoint, const Visit& visit) {
  visit("architecture", checkpoint.architecture.settings);
  visit("model", checkpoint.model);
  visit("optimizer", checkpoint.optimizer);
  visit("extras", checkpoint.extras);
}

/// Calls `visit(dataset name, text)` for each text, which a file may lack. An older reader passes
/// them over, and so they need no new version of the format.
template <class Contents, class Visit>
void for_each_text(Contents& checkpoint, const Visit& visit) {
  visit("graph", checkpoint.graph.text);
  visit("why_no_graph", checkpoint.graph.reason);
}

bool has_format_name(hid_t file) {
  return check(H5Aexists(file, "format")) != 0 && hdf5::read_text(file, "format") == format_name;
}

bool has_rows(const std::string& entry) { return entry == "coordinates" || entry == "features"; }

bool is_in_skeleton(const RowLayout::Tensor& tensor, const std::string& entry) {
  if (!tensor.has_rows) return !has_rows(entry) && entry != global_rows_entry;
  return entry != "coordinates" || tensor.cells_of.empty();
}

class Writer {
 public:
  void write(const Checkpoint& checkpoint, const RowLayout& rows, hid_t file) {
    try {
      hdf5::write_attribute(file, "format", format_name);
      hdf5::write_attribute(file, "version", rows.is_new_format ? format_version : 1);
      hdf5::write_attribute(file, "network", checkpoint.architecture.name);
      for_each_group(checkpoint, [&](const char* name, const nn::State& state) {
        write_group(file, "/", name, state);
      });
      if (!checkpoint.settings.empty()) write_group(file, "/", settings_group, checkpoint.settings);
      for_each_text(checkpoint, [&](const char* name, const std::string& text) {
        start_entry("/", name);
        if (!text.empty()) hdf5::write_bytes(file, name, text);
      });
      write_tensors(hdf5::new_group(file, "tensors"), rows);
      if (checkpoint.rank_extras.empty()) return;
      const Handle ranks = hdf5::new_group(file, ranks_group);
      for (const auto& entry : checkpoint.rank_extras)
        write_group(ranks, "/ranks/", entry.first, {});
    } catch (const hdf5::Failure& failure) {
      throw hdf5::Failure("at " + entry_ + ", " + failure.what());
    }
  }

 private:
  void start_entry(const std::string& folder, const std::string& name) {
    entry_ = folder + name;
    if (name.empty() || name == "." ||
        name.find_first_of(std::string("/\0", 2)) != std::string::npos) {
      throw hdf5::Failure("its name is empty or \".\", or has a '/'");
    }
  }

  void write_group(hid_t parent, const std::string& folder, const std::string& name,
                   const nn::State& state, const RowLayout::Tensor* tensor = nullptr) {
    start_entry(folder, name);
    const std::string own_folder = entry_ + "/";
    const Handle group = hdf5::new_group(parent, name);
    for (const auto& [member, array] : state) {
      if (tensor != nullptr && !is_in_skeleton(*tensor, member)) continue;
      start_entry(own_folder, member);
      hdf5::write_array(group, member, array);
    }
  }

  void write_tensors(hid_t group, const RowLayout& rows) {
    for (const auto& [name, tensor] : rows.tensors) {
      write_group(group, "/tensors/", name, *tensor.entries, &tensor);
    }
    for (const auto& [name, tensor] : rows.tensors) {
      if (!tensor.has_rows || tensor.cells_of.empty()) continue;
      check(H5Lcreate_hard(group, (tensor.cells_of + "/coordinates").c_str(), group,
                           (name + "/coordinates").c_str(), H5P_DEFAULT, H5P_DEFAULT));
    }
  }

  std::string entry_ = "/";
};

/// Only rank 0's optimiser is saved, and in data parallelism each rank adds up its own gradients.
void check_optimizer(const char* operation, const nn::State& optimizer, const Communicator& ranks) {
  if (!ranks.is_distributed()) return;
  if (optimizer.count(own_rows_entry) != 0) {
    fail(operation, "the optimiser has a distributed parameter, of whose state only rank 0's rows ",
         "would be saved; pass the optimiser to make_checkpoint");
  }
  nn::State gradients;
  for (const auto& entry : optimizer) {
    if (entry.first.rfind("gradient.", 0) == 0) gradients.insert(entry);
  }
  agree(ranks, operation, "gradients that wait for a step (save after the step)",
        {digest_of_values(gradients)});
}

/// A bound on all but the shared arrays. HDF5 stores the last chunk of an array whole.
std::int64_t skeleton_bytes(const Checkpoint& checkpoint, const RowLayout& rows) {
  std::int64_t bytes = (8 + checkpoint.rank_extras.size()) * hdf5::metadata_bytes;
  const auto add_array = [&bytes](std::int64_t own) {
    bytes += hdf5::metadata_bytes + own + (own > (4 << 20) ? own / 2 : 0);
  };
  const auto add = [&](const std::string& /*name*/, const nn::State& state) {
    for (const auto& entry : state) add_array(entry.second.byte_count());
  };
  for_each_group(checkpoint, add);
  add(settings_group, checkpoint.settings);
  for_each_text(checkpoint, [&bytes](const char* /*name*/, const std::string& text) {
    bytes += hdf5::metadata_bytes + 2 * static_cast<std::int64_t>(text.size());
  });
  for (const auto& [name, tensor] : rows.tensors) {
    for (const auto& [member, array] : *tensor.entries) {
      add_array(is_in_skeleton(tensor, member) ? array.byte_count() : 0);
    }
  }
  return bytes;
}

class Reader {
 public:
  std::string entry = "the header";

  Checkpoint read(const std::string& path, const Communicator& ranks, bool wants_tensors) {
    unread_bytes_ = open_input(operation, path).size;
    if (H5Fis_hdf5(path.c_str()) <= 0) fail<FileError>(operation, path, " is not an HDF5 file");
    const Handle file = hdf5::open_to_read(path);
    check_format(file, path);

    Checkpoint checkpoint;
    checkpoint.source = path;
    checkpoint.communicator = ranks;
    entry = "the attribute 'network'";
    checkpoint.architecture.name = hdf5::read_text(file, "network");
    for_each_group(checkpoint, [&](const char* name, nn::State& state) {
      state = read_group(file, "/", name, {});
    });
    entry = std::string("/") + settings_group;
    if (check(H5Lexists(file, settings_group, H5P_DEFAULT)) != 0)
      checkpoint.settings = read_group(file, "/", settings_group, {});
    for_each_text(checkpoint,
                  [&](const char* name, std::string& text) { text = read_bytes(file, name); });
    if (!wants_tensors) return checkpoint;
    entry = "/tensors";
    const Handle tensors = hdf5::open_member(file, "tensors");
    for (const std::string& name : hdf5::members(tensors)) {
      checkpoint.tensors[name] = read_group(
          tensors, "/tensors/", name, is_on_every_rank(tensors, name) ? Communicator() : ranks);
    }
    checkpoint.shared_cells = std::make_shared<SharedCells>();
    for (const auto& [key, cells] : cells_) {
      if (cells.users.size() < 2) continue;
      checkpoint.shared_cells->entries.push_back(
          {cells.rows.alias(), grid_entries(checkpoint.tensors.at(*cells.users.begin())),
           cells.users});
    }
    checkpoint.rank_extras = read_rank_extras(file, ranks);
    return checkpoint;
  }

  static constexpr const char* operation = "read_checkpoint";

 private:
  struct Rows {
    nn::Array rows;
    std::optional<std::int64_t> of_all_ranks;  ///< if this rank has a share
    std::set<std::string> users;
  };

  void check_format(hid_t file, const std::string& path) {
    entry = "the attribute 'format'";
    if (!has_format_name(file)) {
      fail<FileError>(operation, path,
                      " is an HDF5 file, but its attribute 'format' does not say '", format_name,
                      "'");
    }
    entry = "the attribute 'version'";
    const std::int64_t version = hdf5::read_number(file, "version");
    if (version < 1 || version > format_version) {
      fail<FileError>(operation, path, " has format version ", version,
                      ", but this release reads versions 1 to ", format_version,
                      version < 1 ? "" : "; it needs a newer Lacuna");
    }
  }

  std::string read_bytes(hid_t file, const char* name) {
    entry = std::string("/") + name;
    if (check(H5Lexists(file, name, H5P_DEFAULT)) == 0) return "";
    const hdf5::StoredArray stored(file, name, unread_bytes_);
    unread_bytes_ -= stored.stored_bytes();
    if (stored.shape().size() != 1 ||
        H5Tequal(Handle(H5Dget_type(stored.dataset())), H5T_NATIVE_UINT8) <= 0) {
      throw hdf5::Failure("it is not a list of bytes");
    }
    std::string text(stored.shape().front(), '\0');
    check(H5Dread(stored.dataset(), H5T_NATIVE_UINT8, H5S_ALL, H5S_ALL, H5P_DEFAULT, text.data()));
    return text;
  }

  bool is_on_every_rank(hid_t tensors, const std::string& name) {
    entry = "/tensors/" + name;
    const Handle group = hdf5::open_member(tensors, name);
    if (check(H5Lexists(group, "is_list", H5P_DEFAULT)) == 0) return true;  // it is no tensor
    const auto kind = hdf5::StoredArray(group, "is_list", unread_bytes_).read().values<double>();
    return kind == std::vector{static_cast<double>(ListKind::on_every_rank)};
  }

  /// `ranks` share the entries that have rows.
  nn::State read_group(hid_t parent, const std::string& folder, const std::string& name,
                       const Communicator& ranks) {
    entry = folder + name;
    const std::string own_folder = entry + "/";
    const Handle group = hdf5::open_member(parent, name);
    nn::State state;
    for (const std::string& member : hdf5::members(group)) {
      entry = own_folder + member;
      Rows unshared;
      Rows& found = folder == "/tensors/" && member == "coordinates"
                        ? cells_[{hdf5::identity_of(hdf5::open_member(group, member)),
                                  ranks.is_distributed()}]
                        : unshared;
      if (found.users.empty())
        read_rows(group, member, has_rows(member) ? ranks : Communicator(), found);
      found.users.insert(name);
      state[member] = found.rows.alias();
      if (found.of_all_ranks) state[global_rows_entry] = single(*found.of_all_ranks);
    }
    return state;
  }

  void read_rows(hid_t group, const std::string& name, const Communicator& ranks, Rows& found) {
    const hdf5::StoredArray stored(group, name, unread_bytes_);
    unread_bytes_ -= stored.stored_bytes();
    if (!ranks.is_distributed() || stored.shape().empty()) {
      return hdf5::check_rows({}, stored.dataset(), found.rows = stored.read(), 0);
    }
    const Share share = even_share(found.of_all_ranks.emplace(stored.shape().front()), ranks);
    hdf5::check_rows(ranks, stored.dataset(), found.rows = stored.read_rows(share), share.first);
  }

  nn::State read_rank_extras(hid_t file, const Communicator& ranks) {
    nn::State state;
    entry = std::string("/") + ranks_group;
    if (check(H5Lexists(file, ranks_group, H5P_DEFAULT)) == 0) return state;
    const Handle all = hdf5::open_member(file, ranks_group);
    for (const std::string& name : hdf5::members(all)) {
      entry = "/ranks/" + name;
      const Handle group = hdf5::open_member(all, name);
      Rows counts;
      read_rows(group, "rows", {}, counts);
      const hdf5::StoredArray stored(group, "values", unread_bytes_);
      unread_bytes_ -= stored.stored_bytes();
      const std::int64_t total = stored.shape().empty() ? -1 : stored.shape().front();
      std::vector<std::int64_t> starts = {0};
      for (const std::int64_t count : counts.rows.values<std::int64_t>()) {
        if (count < 0 || count > total - starts.back()) break;
        starts.push_back(starts.back() + count);
      }
      if (starts.size() != counts.rows.size() + 1 || starts.back() != total) {
        throw hdf5::Failure("its 'rows' do not add up to those of its 'values'");
      }
      const Share writers = even_share(static_cast<std::int64_t>(counts.rows.size()), ranks);
      const Share own{starts[writers.first],
                      starts[writers.first + writers.count] - starts[writers.first]};
      hdf5::check_rows(ranks, stored.dataset(), state[name] = stored.read_rows(own), own.first);
    }
    return state;
  }

  std::uint64_t unread_bytes_ = 0;
  /// By dataset, and by whether ranks share it.
  std::map<std::pair<std::string, bool>, Rows> cells_;
};

Checkpoint read_file(const std::string& path, const Communicator& ranks, bool wants_tensors) {
  // A file that another program wrote has no checksums to keep damage from HDF5's parser.
  const auto try_alone = [&] {
    read_file(path, {}, wants_tensors && !ranks.is_distributed());
    return std::string();
  };
  if (may_start_child_processes() &&
      !run_isolated(open_input(Reader::operation, path).size, try_alone))
    fail<FileError>(Reader::operation, path, " ", hdf5::crash_report);
  Reader reader;
  try {
    const hdf5::Session session(ranks, Reader::operation);
    return reader.read(path, ranks, wants_tensors);
  } catch (const hdf5::Failure& failure) {
    fail<FileError>(Reader::operation, path, " is damaged at ", reader.entry, ": ", failure.what());
  } catch (const InvalidArgument& error) {
    fail<FileError>(Reader::operation, path, " is damaged at ", reader.entry, ": ", error.what());
  }
}

}  // namespace

void write_checkpoint(const std::string& path, const Checkpoint& checkpoint,
                      const Communicator& ranks) {
  constexpr const char* operation = "write_checkpoint";
  ranks.together([&] {
    check_optimizer(operation, checkpoint.optimizer, ranks);
    const RowLayout rows(operation, checkpoint, ranks);
    hdf5::write_file(
        operation, path, ranks, [&](hid_t file) { Writer().write(checkpoint, rows, file); },
        rows.shared, skeleton_bytes(checkpoint, rows));
  });
}

Checkpoint read_checkpoint(const std::string& path, const Communicator& ranks) {
  return ranks.together([&] { return read_file(path, ranks, true); });
}

Checkpoint detail::read_network(const std::string& path) { return read_file(path, {}, false); }

bool detail::is_checkpoint(const std::string& path) {
  const auto look = [&] {
    try {
      const hdf5::Session session;
      return std::string(has_format_name(hdf5::open_to_read(path)) ? "yes" : "no");
    } catch (const hdf5::Failure&) {
      return std::string("no");
    }
  };
  return run_isolated(0, look) == "yes";
}

}  // namespace lacuna
