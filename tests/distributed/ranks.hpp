#pragma once

#include "support/catch.hpp"
#include "support/match.hpp"
#include "support/tensors.hpp"

#include <functional>
#include <random>

/// Every rank makes the same whole tensor, runs it alone, and holds the ranks' joint result to
/// that. Use CHECK here: a rank that left a case by REQUIRE would leave the others waiting.
namespace lacuna::test {

/// It outlives MPI, as a simulation's may.
const Communicator& world();

enum class Ownership { slabs, interleaved, by_sample, odd_ranks_empty, last_rank };
constexpr Ownership all_ownerships[] = {Ownership::slabs, Ownership::interleaved,
                                        Ownership::by_sample, Ownership::odd_ranks_empty,
                                        Ownership::last_rank};

struct Scene {
  std::uint32_t seed = 1;
  Ownership ownership = Ownership::interleaved;
  Domain domain = {Axis::periodic(12), Axis::bounded(9), Axis::unbounded()};
  int batch_size = 2;
  int rows = 500;
  Communicator ranks = world();
};

/// The rank of a cell whose first axis lies from -4 to 11.
int owner_of(const Scene& scene, const Cell& cell, std::mt19937& random);

/// Each ownership, with the axes of the domain in turn.
std::vector<Scene> scenes(std::uint32_t seed);

template <class T>
struct Twins {
  SparseTensor<T> whole;  ///< the rows of all ranks in their order, on this process alone
  SparseTensor<T> part;   ///< with an odd seed, it has spare rows of NaN
};

template <class T>
Twins<T> make_twins(const Scene& scene, int channels);

/// Values within 1 that depend only on the cell, the channel and the seed.
template <class T>
SparseTensor<T> values_by_cell(const CoordinateSet<>& set, int channels, std::uint32_t seed);

/// Of all ranks of MPI_COMM_WORLD in their order, by MPI alone.
template <class Value>
std::vector<Value> gather_by_mpi(const std::vector<Value>& own) {
  const int bytes = static_cast<int>(own.size() * sizeof(Value));
  std::vector<int> sizes(world().size());
  MPI_Allgather(&bytes, 1, MPI_INT, sizes.data(), 1, MPI_INT, MPI_COMM_WORLD);
  std::vector<int> starts = {0};
  for (const int size : sizes) starts.push_back(starts.back() + size);
  std::vector<Value> all(starts.back() / sizeof(Value));
  MPI_Allgatherv(own.data(), bytes, MPI_BYTE, all.data(), sizes.data(), starts.data(), MPI_BYTE,
                 MPI_COMM_WORLD);
  return all;
}

/// `part` is distributed over world(), or else the same on every rank. A long computation magnifies
/// rounding. `reordered` is then its result on one rank with the rows in another order, and
/// `Match::rounding` also allows 8 times what that changed.
template <class T>
void check_match(const SparseTensor<T>& part, const SparseTensor<T>& whole, Match match,
                 const SparseTensor<T>* reordered = nullptr);

/// Holds `operation` on the part to that on the whole, and its input gradient too, to rounding.
template <class T>
void check_operation(const std::string& name, const Twins<T>& x, Match match,
                     const std::function<Variable<T>(const Variable<T>&)>& operation);

/// An error in a call that sends nothing reaches the other ranks only later, unless it is in here.
#define TOGETHER(...) world().together([&] { static_cast<void>(__VA_ARGS__); })

/// Something that only the last rank does differently.
template <class Value>
Value unless_last(const Value& usual, const Value& on_last) {
  return world().rank() + 1 == world().size() ? on_last : usual;
}

}  // namespace lacuna::test
