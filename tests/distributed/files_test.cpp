#include <lacuna/capi/lacuna.h>
#include <lacuna/io/vtk_series.hpp>

#include "distributed/ranks.hpp"
#include "distributed/shared_scratch.hpp"
#include "support/hdf5_values.hpp"

#include <sys/resource.h>

#include <csignal>
#include <thread>

namespace lacuna::test {
namespace {

Checkpoint with_field(const SparseTensor<half>& x) {
  Checkpoint checkpoint;
  checkpoint.tensors["x"] = tensor_state(Instance(), x);
  return checkpoint;
}

/// What saving throws while one rank cannot write past `bytes`.
std::string error_with_full_disk(int rank, std::size_t bytes, const std::string& path,
                                 const SparseTensor<half>& x) {
  std::signal(SIGXFSZ, SIG_IGN);
  rlimit usual{};
  getrlimit(RLIMIT_FSIZE, &usual);
  const rlimit small{bytes, usual.rlim_max};
  if (world().rank() == rank) setrlimit(RLIMIT_FSIZE, &small);
  std::string error = error_of<FileError>([&] { write_checkpoint(path, with_field(x), world()); });
  setrlimit(RLIMIT_FSIZE, &usual);
  return error;
}

}  // namespace

TEST_CASE("a checkpoint restarts on other ranks, and on none", "[files]") {
  const Instance exec;
  const SharedScratch directory;
  const std::string path = directory.path("run.h5");
  MPI_Comm fewer = MPI_COMM_NULL;
  MPI_Comm_split(MPI_COMM_WORLD, world().rank() / 2, 0, &fewer);
  const Communicator pairs = make_communicator(fewer);
  MPI_Comm_free(&fewer);
  nn::UNet<float> network({2, 2, {4}, {}, 1});
  network.reset_parameters(exec, 1);

  for (Scene scene : scenes(60)) {
    CAPTURE(scene.seed);
    if (scene.ownership == Ownership::by_sample) scene.rows = 0;
    const auto x = make_twins<half>(scene, 3);
    const auto points = values_by_cell<double>(row_list(exec, world().rank() + 1, world()), 2, 1);
    const auto pooled = global_max_pool(exec, x.part);
    Checkpoint saved = make_checkpoint(exec, network);
    saved.tensors = {{"x", tensor_state(exec, x.part)},
                     {"points", tensor_state(exec, points)},
                     {"pooled", tensor_state(exec, pooled)}};
    write_checkpoint(path, saved, world());

    for (const Communicator& readers : {world(), pairs, Communicator()}) {
      const Checkpoint found = read_checkpoint(path, readers);
      CHECK(found.model == saved.model);
      const auto y = restore_tensor<half>(exec, found, "x");
      CHECK(y.coords().communicator() == readers);
      CHECK(y.rows(exec) <= x.whole.rows(exec) / readers.size() + 1);
      check_match(gather_to_all(exec, y), x.whole, Match::bits);
      check_match(restore_tensor<half>(exec, found, "pooled"), pooled, Match::bits);
      check_match(gather_to_all(exec, restore_tensor<double>(exec, found, "points")),
                  gather_to_all(exec, points), Match::bits);
    }
    // Saved by one rank, a grid and a list of points are still shared out.
    Checkpoint alone = with_field(x.whole);
    alone.tensors["points"] = tensor_state(
        exec, values_by_cell<double>(row_list(exec, 9, make_communicator(MPI_COMM_SELF)), 1, 1));
    write_checkpoint(path, alone, world());
    CHECK(restore_tensor<double>(exec, read_checkpoint(path, world()), "points")
              .coords()
              .communicator() == world());
    check_match(restore_tensor<half>(exec, read_checkpoint(path, world()), "x"), x.whole,
                Match::bits);
  }
  CHECK(directory.file_count() == 1);
}

TEST_CASE("fields on one set store its cells once, and come back on one set", "[files]") {
  const Instance exec;
  const SharedScratch directory;
  const std::string path = directory.path("run.h5");
  // The fields are larger than a piece of the file.
  const auto u =
      random_tensor<float>(exec, 150'000, 16, {Domain::bounded(64), 1, 1, false, world()}, 1);
  const auto p = convert<double>(exec, channel_range(exec, u, 3, 1));
  const auto other = make_twins<float>({}, 2);
  for (const bool is_streamed : {true, false}) {
    Checkpoint saved;
    const auto add = [&](const char* name, const auto& x) {
      if (is_streamed) saved.fields[name] = field_of(exec, x);
      if (!is_streamed) saved.tensors[name] = tensor_state(exec, x);
    };
    add("u", u);
    add("p", p);
    add("other", other.part);
    add("on every rank", other.whole);
    write_checkpoint(path, saved, world());
    CHECK(read_bytes(path).size() < 1.1 * 150'000 * (16 + 64 + 8));

    for (const Communicator& readers : {world(), Communicator()}) {
      Checkpoint found = read_checkpoint(path, readers);
      const auto own_u = restore_tensor<float>(exec, found, "u");
      const auto own_p = restore_tensor<double>(exec, found, "p");
      CHECK(same_coords(own_u.coords(), own_p.coords()));
      CHECK(values_of(gather_to_all(exec, own_u)) == values_of(gather_to_all(exec, u)));
      check_match(gather_to_all(exec, own_p), gather_to_all(exec, p), Match::bits);
      check_match(gather_to_all(exec, restore_tensor<float>(exec, found, "on every rank")),
                  other.whole, Match::bits);

      found.tensors["u"]["extent"] = nn::Array(std::vector{64, 64, 65});
      static_cast<std::int32_t*>(found.tensors["u"]["coordinates"].data())[3] = 64;
      CHECK(cells_of(restore_tensor<float>(exec, found, "u").coords()).front()[3] == 64);
      CHECK(found.tensors["p"]["coordinates"].values<std::int32_t>()[3] < 64);
    }
  }
}

TEST_CASE("a rank with no rows of two sets keeps them apart", "[files]") {
  const Instance exec;
  const SharedScratch directory;
  Checkpoint saved;
  for (const int position : {0, 1}) {
    const auto x = make_tensor(on_x({position}), {1});
    for (const char* const name : {"a", "b"})
      saved.tensors[name + std::to_string(position)] = tensor_state(exec, x);
  }
  write_checkpoint(directory.path("run.h5"), saved, world());
  const Checkpoint found = read_checkpoint(directory.path("run.h5"), world());
  const auto first = restore_tensor<float>(exec, found, "a0").coords();
  const auto second = restore_tensor<float>(exec, found, "a1").coords();
  CHECK(!same_coords(first, second));
  CHECK(same_coords(first, restore_tensor<float>(exec, found, "b0").coords()));
}

TEST_CASE("each rank's own arrays are saved, and none is lost on other ranks", "[files]") {
  const SharedScratch directory;
  const std::string path = directory.path("run.h5");
  const Values own(std::size_t{2} * (world().rank() % 3), world().rank() + 0.5);
  Checkpoint saved;
  saved.rank_extras["particles"] = nn::Array(own, {world().rank() % 3, 2});
  write_checkpoint(path, saved, world());
  CHECK(read_checkpoint(path, world()).rank_extras == saved.rank_extras);
  CHECK(read_checkpoint(path).rank_extras.at("particles").values<double>() == gather_by_mpi(own));
  saved.rank_extras["time"] = nn::Array(Values{1}, {});
  CHECK_FAILS(InvalidArgument, "is a single number", write_checkpoint(path, saved, world()));
}

TEST_CASE("a failed save fails on all ranks and keeps the last file", "[files]") {
  const SharedScratch directory;
  const std::string path = directory.path("run.h5");
  const auto x = make_twins<half>({}, 512);
  write_checkpoint(path, with_field(x.part), world());
  const std::string before = read_bytes(path);

  CHECK_FAILS(FileError, "cannot write",
              write_checkpoint(directory.path("no/run.h5"), with_field(x.part), world()));
  CHECK_THAT(error_with_full_disk(0, before.size() / 2, path, x.part),
             mentions("cannot write " + path));
  if (world().is_distributed()) {
    CHECK_FAILS(InvalidArgument, "'x' is distributed", write_checkpoint(path, with_field(x.part)));
    CHECK_FAILS(FileError, "share of a distributed tensor",
                restore_tensor<half>(Instance(), with_field(x.part), "x"));
    const Checkpoint own = with_field(x.part);
    CHECK_FAILS(
        InvalidArgument, "only one copy",
        write_checkpoint(path, with_field(scale(Instance(), x.whole, world().rank())), world()));
    CHECK_FAILS(InvalidArgument, "the ranks differ",
                write_checkpoint(path, unless_last(own, Checkpoint()), world()));
  }
  CHECK((read_bytes(path) == before && directory.file_count() == 1));

  MPI_Barrier(MPI_COMM_WORLD);
  std::string damaged = before;
  damaged[damaged.size() * 3 / 4] ^= 1;
  if (world().rank() == 0) std::ofstream(path, std::ios::binary) << damaged;
  MPI_Barrier(MPI_COMM_WORLD);
  CHECK_FAILS(FileError, "/tensors/x/features", read_checkpoint(path, world()));
  CHECK_FAILS(FileError, "/tensors/x/features", read_checkpoint(path));
}

// It needs an MPI-IO in which each rank writes its own rows.
TEST_CASE("a disk that fills during the parallel write keeps the last file", "[.full]") {
  const SharedScratch directory;
  const std::string path = directory.path("run.h5");
  const auto x = make_twins<half>({}, 512).part;
  write_checkpoint(path, with_field(x), world());
  const std::string before = read_bytes(path);
  CHECK_THAT(
      error_with_full_disk(world().size() - 1, before.size() / 2, path, scale(Instance(), x, 2)),
      mentions("cannot write " + path));
  CHECK((read_bytes(path) == before && directory.file_count() == 1));
}

TEST_CASE("ranks export one grid of voxels, which has no seams", "[files]") {
  const Instance exec;
  const SharedScratch directory;
  const std::string path = directory.path("shared.vtkhdf");
  const std::string alone = directory.path("alone" + std::to_string(world().rank()) + ".vtkhdf");
  for (const Scene& scene : scenes(3)) {
    const auto x = make_twins<float>(scene, 2);
    write_vtk<float>(exec, path, {{"u", x.part}});
    write_vtk<float>(exec, alone, {{"u", x.whole}});
    for (const std::string name :
         {"NumberOfCells", "NumberOfPoints", "NumberOfConnectivityIds", "Points", "Connectivity",
          "Offsets", "Types", "CellData/u", "CellData/batch"}) {
      INFO(name);
      CHECK((dataset(path, "VTKHDF/" + name) == dataset(alone, "VTKHDF/" + name)));
    }
  }
  if (!world().is_distributed()) return;
  CHECK_FAILS(InvalidArgument, "differ in the voxel size, the origin",
              write_vtk<float>(exec, path, {{"u", make_twins<float>({}, 1).part}},
                               {{1, 1, 1}, {0, 0, unless_last(0.0, 0.5)}}));
}

TEST_CASE("ranks export levels to a series, whichever of them own a cell and its parent",
          "[files]") {
  const Instance exec;
  const SharedScratch directory;
  const std::string path = directory.path("shared.vtkhdf");
  const std::string alone = directory.path("alone" + std::to_string(world().rank()) + ".vtkhdf");
  const auto append = [&](const std::string& file, double time, const SparseTensor<float>& fine) {
    const auto coarse = output_coords(exec, fine.coords(), Geometry::strided({2, 3, 2}, {2, 3, 2}));
    append_vtk_series<float>(exec, file, time,
                             {{"u", {values_by_cell<float>(coarse, 1, 1), fine}}});
  };
  // The order of the cells depends on their owners.
  const auto sorted = [](const std::string& file, const std::string& name) {
    Values values = dataset(file, "VTKHDF/" + name);
    std::sort(values.begin(), values.end());
    return values;
  };
  double time = 0;
  for (const Ownership ownership : {Ownership::interleaved, Ownership::odd_ranks_empty}) {
    Scene scene;
    scene.ownership = ownership;
    const auto x = make_twins<float>(scene, 1);
    append(path, ++time, x.part);
    append(alone, time, x.whole);
  }
  for (const std::string name : {"NumberOfCells", "NumberOfPoints", "Points", "CellData/u",
                                 "CellData/level", "CellData/batch", "Steps/Values"}) {
    INFO(name);
    CHECK((!sorted(alone, name).empty() && sorted(path, name) == sorted(alone, name)));
  }
  const auto x = make_twins<float>({}, 1);
  CHECK_FAILS(InvalidArgument, "expected one after 2", append(path, 2, x.part));
  if (!world().is_distributed()) return;
  CHECK_FAILS(InvalidArgument, "differ in the time", append(path, unless_last(3, 4), x.part));
}

TEST_CASE("points are exported with a partition for each rank", "[files]") {
  const Instance exec;
  const SharedScratch directory;
  const std::string path = directory.path("fields.vtkhdf");
  Scene scene;
  scene.ownership = Ownership::odd_ranks_empty;
  const auto x = make_twins<float>(scene, 3);
  write_vtk<float>(exec, path, {{"velocity", x.part}}, {{1, 1, 1}, {0, 0, 0}, true});
  CHECK(dataset(path, "VTKHDF/CellData/velocity") == values_of(x.whole));
  CHECK(dataset(path, "VTKHDF/NumberOfCells") == gather_by_mpi(Values{1.0 * x.part.rows(exec)}));
  CHECK(dataset(path, "VTKHDF/Offsets").size() ==
        std::size_t{1} * x.whole.rows(exec) + world().size());
  CHECK(dataset(path, "VTKHDF/Types") == Values(x.whole.rows(exec), 1));
  CHECK(dataset(path, "VTKHDF/Points").back() == cells_of(x.whole.coords()).back()[3] + 0.5);
}

TEST_CASE("one rank alone can save the graph of a distributed network", "[files]") {
  const Instance exec;
  const auto x = make_twins<double>({}, 2);
  nn::Sequential<double> network(nn::ConvBlock<double>(2, 3), nn::Dropout<double>());
  network.reset_parameters(exec, 1);
  nn::Function<double> collective("Collective", [](const Instance&, const Variable<double>& y) {
    return world().together([&] { return y; });
  });
  network(exec, x.part);
  collective(exec, x.part);
  if (world().rank() == 0) {
    CHECK(!make_checkpoint(exec, network).graph.text.empty());
    CHECK(!make_checkpoint(exec, network, {x.part}).graph.text.empty());
    CHECK(make_checkpoint(exec, collective).graph.text.empty() == world().is_distributed());
  }
  const auto rebuilt = rebuild<double>(exec, make_checkpoint(exec, network));
  CHECK_THAT(
      values_of((*rebuilt)(exec, x.part).tensor()),
      Catch::Matchers::Approx(values_of(network(exec, x.part).tensor())).epsilon(0).margin(1e-12));
}

TEST_CASE("the C interface shares a model between ranks", "[files]") {
  const Instance exec;
  const SharedScratch directory;
  nn::UNet<float> network({2, 3, {4, 4}, {4}, 1});
  network.reset_parameters(exec, 1);
  write_checkpoint(directory.path("model.h5"), make_checkpoint(exec, network), world());
  const auto x = make_twins<float>({2, Ownership::odd_ranks_empty, {}, 1}, 2);
  const Cells cells = cells_of(x.part.coords());
  const auto rows = static_cast<std::int64_t>(cells.size());

  lacuna_model* model = nullptr;
  CHECK(lacuna_load_model(directory.path("model.h5").c_str(), LACUNA_FLOAT32, &model) == LACUNA_OK);
  CHECK(lacuna_set_communicator(model, MPI_Comm_c2f(MPI_COMM_WORLD)) == LACUNA_OK);
  CHECK(lacuna_set_cells(model, rows, 4, reinterpret_cast<const std::int32_t*>(cells.data()), 1,
                         nullptr, nullptr) == LACUNA_OK);
  const Values too_long(2 * (rows + std::size_t{1}));
  CHECK(lacuna_run(model, LACUNA_FLOAT64, unless_last(rows, rows + 1), 2, too_long.data()) ==
        LACUNA_INVALID_ARGUMENT);
  CHECK_THAT(lacuna_last_error(), mentions("one for each cell"));
  CHECK(lacuna_run(model, LACUNA_FLOAT64, rows, 2, values_of(x.part).data()) == LACUNA_OK);
  Values output(3 * rows);
  CHECK(lacuna_read_output(model, 0, LACUNA_FLOAT64, 3 * rows, output.data()) == LACUNA_OK);
  lacuna_free_model(model);
  network.fold_batch_norms(exec);
  const NoGradient no_gradient;
  CHECK(gather_by_mpi(output) == values_of(network(exec, x.whole).tensor()));
  int device = -1;
  CHECK(lacuna_choose_device(MPI_Comm_c2f(MPI_COMM_WORLD), &device) == LACUNA_OK);
  CHECK(device == choose_device(world()));
}

// Not a test by itself: launch_test.cpp starts it, and looks at what it leaves.
TEST_CASE("the last rank dies in the second save", "[.victim]") {
  const Instance exec;
  const auto x =
      random_tensor<half>(exec, 60'000, 512, {Domain::bounded(64), 1, 1, false, world()}, 1);
  write_checkpoint("run.h5", with_field(x), world());
  const Checkpoint later = with_field(scale(exec, x, 2));
  std::thread([is_victim = unless_last(false, true)] {
    if (!is_victim) return;
    while (true) {
      for (const auto& entry : std::filesystem::directory_iterator(".")) {
        // Only once the parallel write has begun does the file have the first coordinates.
        std::ifstream file(entry.path(), std::ios::binary);
        std::string sample(4096, '\0');
        file.seekg(100'000).read(sample.data(), 4096);
        if (entry.path().filename() != "run.h5" && sample != std::string(4096, '\0'))
          std::raise(SIGKILL);
      }
    }
  }).detach();
  write_checkpoint("run.h5", later, world());
  FAIL("the save was not interrupted");
}

}  // namespace lacuna::test
