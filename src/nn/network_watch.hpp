// What a recorded training step must know of its network between two runs.

#pragma once

#include "core/chunks.hpp"
#include "nn/module_parts.hpp"

#include <algorithm>
#include <string_view>
#include <typeinfo>

namespace lacuna::detail {

/// Calls `visit(module, parts)` for a module and all below it. It builds no names, and so is quick.
template <class Real, class Visitor>
void for_each_module(const nn::ModuleTree<Real>& module, const Visitor& visit) {
  auto& parts = ModuleAccess::parts(module);
  visit(module, parts);
  for (const auto& child : parts.children) for_each_module(*child.second, visit);
}

/// Names the first module whose forward() the user may have written, or gives an empty text.
template <class T>
std::string find_own_module(const nn::Module<T>& network) {
  std::string found;
  for_each_module(network, [&](const auto& module, const auto& parts) {
    // The library's layers are many templates, so their namespaces are read from the mangled name.
    const std::string_view type = typeid(module).name();
    const bool is_ours = type.find("N6lacuna2nn") == 0 || type.find("N6lacuna6detail") == 0;
    if (!found.empty() || (is_ours && type.find("N6lacuna2nn8Function") != 0)) return;
    found = parts.parent == nullptr ? "the network" : "the layer '" + parts.path() + "'";
  });
  return found;
}

/// All of a network, but for its values, that decides which kernels a step launches.
struct NetworkForm {
  std::vector<bool> flags;
  std::vector<const void*> masks;
  /// So that no other mask can come to have one of those addresses.
  std::vector<StructuredMask<DefaultDevice>> kept;

  NetworkForm() = default;
  template <class Real>
  NetworkForm(const nn::ModuleTree<Real>& network, const std::vector<Variable<Real>>& leaves) {
    for_each_module(network, [&](const auto& module, const auto& parts) {
      const auto& mode = ModuleAccess::mode(module);
      const bool own_flags[] = {mode.is_training, mode.allow_tf32, mode.is_checkpointed,
                                parts.is_folded, parts.mask.has_value()};
      flags.insert(flags.end(), std::begin(own_flags), std::end(own_flags));
      for (const auto& own : parts.parameters) flags.push_back(own.value.needs_gradient());
      if (!parts.mask) return;
      masks.push_back(parts.mask->tiles().data());
      kept.push_back(*parts.mask);
    });
    for (const auto& leaf : leaves) flags.push_back(leaf.needs_gradient());
  }

  bool operator==(const NetworkForm& other) const {
    return flags == other.flags && masks == other.masks;
  }
};

/// What a forward pass does to its network on the host.
template <class Real>
class HostChanges {
 public:
  /// Before the pass.
  explicit HostChanges(const nn::ModuleTree<Real>& network) {
    for_each_module(network, [&](const auto& /*module*/, auto& parts) {
      for (auto& counter : parts.counters) {
        counters_.push_back({&counter.value, counter.value, 0, counter.name});
      }
      for (const auto& own : parts.parameters) {
        const auto& node = TapeAccess::node(own.value);
        versions_.emplace_back(node.get(), node->version);
      }
    });
  }

  /// After the pass. Returns what a replay could not repeat, or nothing.
  std::string finish() {
    std::string obstacle;
    for (Counter& counter : counters_) {
      if (*counter.value == counter.before) continue;
      // A batch norm never reads its count. Any other may steer the pass, as a dropout's seed does.
      if (counter.name == "num_batches_tracked") {
        counter.step = *counter.value - counter.before;
      } else {
        obstacle = "a layer changes its counter '" + counter.name + "' in each step";
      }
    }
    for (const auto& [node, version] : versions_) {
      if (node->version != version) obstacle = "the forward pass writes to a parameter";
    }
    return obstacle;
  }

  /// Notes the counters as they are now.
  void remember() {
    for (Counter& counter : counters_) counter.before = *counter.value;
  }
  /// Gives them the values that they would have so many passes after that.
  void set_passes(int passes) const {
    for (const Counter& counter : counters_)
      *counter.value = counter.before + passes * counter.step;
  }

 private:
  struct Counter {
    std::int64_t* value;
    std::int64_t before;
    std::int64_t step;
    std::string name;
  };

  std::vector<Counter> counters_;
  std::vector<std::pair<const TapeNode<DefaultDevice>*, std::uint64_t>> versions_;
};

template <class Real>
struct BackedUp {
  Real* values;
  Real* copy;
  std::int64_t size;
  std::int64_t first_chunk = 0;
};

template <class Real>
struct CopyChunk {
  bool restores;

  KOKKOS_INLINE_FUNCTION void operator()(std::int64_t /*chunk*/, const BackedUp<Real>& array,
                                         std::int64_t first, std::int64_t end) const {
    const Real* const from = restores ? array.copy : array.values;
    Real* const to = restores ? array.values : array.copy;
    for (; first < end; first += run_length) {
      const auto count = static_cast<int>(smaller<std::int64_t>(end - first, +run_length));
      store_run(to + first, count, load_run<Real>(from + first, count));
    }
  }
};

/// Copies of a network's buffers, such as running statistics, for undoing a pass.
template <class Real>
class BufferBackup {
 public:
  using Instance = Exec<DefaultDevice>;

  /// Waits for `exec`.
  BufferBackup(const Instance& exec, const nn::ModuleTree<Real>& network) {
    std::int64_t size = 0;
    for (const auto& buffer : network.buffers()) {
      buffers_.push_back(buffer.value);
      size += static_cast<std::int64_t>(buffer.value.features().size());
    }
    copies_ = allocate_buffer<Real, DefaultDevice>(exec, name, size);
    std::vector<BackedUp<Real>> arrays;
    Real* copy = copies_.data;
    for (const Variable<Real>& buffer : buffers_) {
      const auto count = static_cast<std::int64_t>(buffer.features().size());
      arrays.push_back({buffer.features().data(), copy, count});
      copy += count;
    }
    table_ = make_chunk_table<DefaultDevice>(exec, name, arrays);
  }

  void save(const Instance& exec) const { copy(exec, false); }
  void restore(const Instance& exec) const { copy(exec, true); }
  /// For a pass that has run without the host.
  void note_writes() const {
    for (const Variable<Real>& buffer : buffers_) mark_overwritten(buffer);
  }

 private:
  static constexpr const char* name = "TrainingStep";

  void copy(const Instance& exec, bool restores) const {
    for_each_index(exec, "lacuna::TrainingStep::copy_buffers", table_.chunks,
                   each_chunk(table_, CopyChunk<Real>{restores}));
  }

  std::vector<Variable<Real>> buffers_;
  Buffer<Real> copies_;
  ChunkTable<BackedUp<Real>> table_;
};

}  // namespace lacuna::detail
