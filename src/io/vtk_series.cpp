// HDF5 cannot grow a file so that it survives a kill. So each step has a file of its own, which
// never changes, and a small index of them is replaced as a whole.

#include <lacuna/core/detail/call_name.hpp>
#include <lacuna/io/detail/vtk_hierarchy.hpp>

#include "core/fail.hpp"
#include "distributed/collectives.hpp"
#include "io/files.hpp"
#include "io/vtk_format.hpp"
#include "io/vtk_index.hpp"

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <iomanip>
#include <optional>

namespace lacuna::detail {
namespace {

namespace fs = std::filesystem;

std::string describe_arrays(const std::map<std::string, VtkForm>& arrays) {
  std::string list;
  for (const auto& [name, form] : arrays) {
    if (form.first == nn::ElementType::int32 && name == "level") continue;
    list += (list.empty() ? "'" : ", '") + name + "' (" +
            std::to_string(form.second.empty() ? 1 : form.second.front()) + " x " +
            std::to_string(8 * nn::size_of(form.first)) + " bits)";
  }
  return list;
}

/// Rank 0's part in adding a step. Without a commit(), it takes back what it has made.
class PendingStep {
 public:
  static constexpr const char* operation = "append_vtk_series";

  PendingStep(const std::string& path, double time)
      : path_(path), time_(time), index_(read_vtk_index(operation, path)) {
    if (!index_.steps.empty() && time <= index_.steps.back().time) {
      fail(operation, "got the time ", std::setprecision(15), time, ", expected one after ",
           index_.steps.back().time, ", the last in ", path,
           "; to start again from an earlier time, call rewind_vtk_series first");
    }
    check_writable(operation, path);
    const fs::path place = behind_links(path);
    home_ = place.parent_path();
    folder_ = place.stem() += ".steps";
    std::error_code error;
    if (fs::create_directory(home_ / folder_, error)) made_.push_back(home_ / folder_);
    if (error) {
      fail<FileError>(operation, "cannot make the folder ", (home_ / folder_).string(), ": ",
                      error.message());
    }
    name_ = new_name("");
  }

  ~PendingStep() {
    std::error_code ignored;
    for (; !made_.empty(); made_.pop_back()) fs::remove(made_.back(), ignored);
  }
  PendingStep(const PendingStep&) = delete;
  PendingStep& operator=(const PendingStep&) = delete;

  [[nodiscard]] std::string file() const { return home_ / name_; }

  void commit() {
    VtkIndex added = describe_vtk_step(operation, file());
    if (!index_.steps.empty() && added.cell_data != index_.cell_data) {
      fail(operation, "got the fields ", describe_arrays(added.cell_data), ", expected those of ",
           path_, ": ", describe_arrays(index_.cell_data));
    }
    index_.cell_data = std::move(added.cell_data);
    VtkStep& step = index_.steps.emplace_back(std::move(added.steps.front()));
    step.time = time_;
    step.file = name_;
    if (index_.steps.size() % vtk_group_steps == 0) step.group_file = write_group();
    write_vtk_index(operation, path_, index_);
    made_.clear();
  }

 private:
  /// A file that the index does not list may belong to a copy of it, so none is ever replaced.
  fs::path new_name(const std::string& prefix) {
    for (std::size_t number = index_.steps.size();; ++number) {
      std::string name = std::to_string(number);
      if (name.size() < 6) name.insert(0, 6 - name.size(), '0');
      name.insert(0, prefix).append(".vtkhdf");
      std::error_code absent;
      if (fs::exists(fs::symlink_status(home_ / folder_ / name, absent))) continue;
      made_.push_back(home_ / folder_ / name);
      return folder_ / name;
    }
  }

  fs::path write_group() {
    VtkIndex group{index_.cell_data, {index_.steps.end() - vtk_group_steps, index_.steps.end()}};
    for (VtkStep& step : group.steps) step.file = fs::path(step.file).lexically_relative(folder_);
    fs::path name = new_name("group_");
    write_vtk_index(operation, home_ / name, group);
    return name;
  }

  std::string path_;
  double time_;
  VtkIndex index_;
  fs::path home_;  ///< the folder of the index, to which the next two are relative
  fs::path folder_;
  fs::path name_;
  std::vector<fs::path> made_;
};

void check_time(const Communicator& ranks, const char* operation, double time) {
  if (!std::isfinite(time)) fail(operation, "got the time ", time, ", expected a finite number");
  agree(ranks, operation, "the time", {bits_of(time)});
}

}  // namespace

void append_vtk_step(const std::string& path, double time, const VtkHierarchy& hierarchy,
                     const VtkOptions& options) {
  const Communicator& ranks = hierarchy.ranks;
  check_time(ranks, PendingStep::operation, time);
  std::optional<PendingStep> step;
  if (ranks.rank() == 0) step.emplace(path, time);
  write_vtk_hierarchy(broadcast(ranks, PendingStep::operation, step ? step->file() : ""), hierarchy,
                      options);
  if (step) step->commit();
}

void drop_vtk_steps(const std::string& path, double time, const Communicator& ranks) {
  constexpr const char* operation = "rewind_vtk_series";
  const CallName call(operation);
  ranks.together([&] {
    check_time(ranks, operation, time);
    if (ranks.rank() != 0) return;
    VtkIndex index = read_vtk_index(operation, path);
    const auto later = std::find_if(index.steps.begin(), index.steps.end(),
                                    [time](const VtkStep& step) { return step.time >= time; });
    if (later == index.steps.end()) return;
    index.steps.erase(later, index.steps.end());
    if (!index.steps.empty()) return write_vtk_index(operation, path, index);
    check_writable(operation, path);
    std::error_code error;
    if (!fs::remove(behind_links(path), error))
      fail<FileError>(operation, "cannot remove ", path, ": ", error.message());
  });
}

}  // namespace lacuna::detail
