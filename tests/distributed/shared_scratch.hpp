#pragma once

#include "distributed/ranks.hpp"
#include "support/files.hpp"

namespace lacuna::test {

/// Rank 0's directory, for all.
class SharedScratch {
 public:
  SharedScratch() {
    const std::string own = world().rank() == 0 ? scratch_.path() : "";
    const auto letters = gather_by_mpi(std::vector<char>(own.begin(), own.end()));
    root_.assign(letters.begin(), letters.end());
  }
  ~SharedScratch() { MPI_Barrier(MPI_COMM_WORLD); }
  SharedScratch(const SharedScratch&) = delete;
  SharedScratch& operator=(const SharedScratch&) = delete;

  [[nodiscard]] std::string path(const std::string& name) const { return root_ + name; }
  [[nodiscard]] auto file_count() const {
    return std::distance(std::filesystem::directory_iterator(root_), {});
  }

 private:
  Scratch scratch_;
  std::string root_;
};

}  // namespace lacuna::test
