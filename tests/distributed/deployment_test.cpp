#include <lacuna/io/onnx.hpp>

#include "distributed/shared_scratch.hpp"
#include "support/c_model.hpp"
#include "support/other_networks.hpp"

namespace lacuna::test {

TEMPLATE_TEST_CASE("a user's network runs from its file on any ranks, in an engine and from C",
                   "[deployment]", double, float) {
  using T = TestType;
  GatedUNet<T> network;
  for (const UNetFile& file : UNetFile::all()) {
    const SharedScratch directory;
    const std::string path = directory.path("net");
    world().together([&] {
      if (world().rank() == 0) file.save(path, network);
    });
    const Model model = file.load<T>(path);
    const CModel from_c(path, c_scalar<T>);
    CModel::expect_ok(lacuna_set_communicator(from_c.model, MPI_Comm_c2f(MPI_COMM_WORLD)));
    for (const int batch_size : {1, 3}) {
      CAPTURE(file.is_checkpoint, file.shares_cells, batch_size);
      EngineOptions options;
      options.batch_size = batch_size;
      options.communicator = world();
      Engine<T> engine(Instance(), model, options);
      for (const UNetFrame& frame : unet_frames(batch_size, file.shares_cells)) {
        const std::vector<Rows> whole = run_module(network, frame);
        const UNetFrame own = frame.part(world());
        check_heads(run_engine(engine, own), own, whole, unet_tolerance<T>);
        INFO("from C");
        check_heads(from_c.run(own), own, whole, unet_tolerance<T>);
      }
    }
  }
}

TEST_CASE("every rank gets a whole dense output, from an engine and from C", "[deployment]") {
  const Instance exec;
  const SharedScratch directory;
  nn::SubMConv3D<double> layer(2, 3);
  layer.reset_parameters(exec, 1);
  layer.eval();
  const auto x =
      make_twins<double>({2, Ownership::odd_ranks_empty, Domain::bounded({5, 6, 7}), 2, 90}, 2);
  const Values expected = download(to_dense(exec, layer(exec, x.whole).tensor()));
  const Model model = trace(exec, layer, x.whole, {true});
  world().together([&] {
    if (world().rank() == 0) save_onnx(directory.path("net"), model);
  });

  EngineOptions options;
  options.batch_size = 2;
  options.communicator = world();
  Engine<double> engine(exec, model, options);
  const auto& outputs = engine.run(exec, {{x.part.coords().coordinates(), x.part.features()}});
  CHECK_THAT(download(outputs.front().values), is_within(1e-12, expected));

  const CModel c(directory.path("net"), LACUNA_FLOAT64);
  const std::int32_t bounded[] = {LACUNA_BOUNDED, LACUNA_BOUNDED, LACUNA_BOUNDED};
  const std::int32_t extents[] = {5, 6, 7};
  const std::int32_t rows = x.part.capacity();
  Values dense(expected.size(), NAN);
  CModel::expect_ok(lacuna_set_communicator(c.model, MPI_Comm_c2f(MPI_COMM_WORLD)));
  CModel::expect_ok(
      lacuna_set_cells(c.model, rows, 4, flat_cells(x.part.coords()).data(), 2, bounded, extents));
  CModel::expect_ok(lacuna_run(c.model, LACUNA_FLOAT64, rows, 2, values_of(x.part).data()));
  CModel::expect_ok(lacuna_read_output(c.model, 0, LACUNA_FLOAT64, dense.size(), dense.data()));
  CHECK_THAT(dense, is_within(1e-12, expected));
}

TEST_CASE("ranks share a list of points from C, and fail together", "[deployment]") {
  PointNetwork<double> network;
  const Scratch own;
  const CModel c(save_traced(own.path("net"), network, {list_of<double>(9, 4)}), LACUNA_FLOAT64);
  CModel::expect_ok(lacuna_set_communicator(c.model, MPI_Comm_c2f(MPI_COMM_WORLD)));
  const Values part = eighths(std::size_t{20} * world().rank() + 8, world().rank());
  CHECK(c.set_features(0, part, unless_last(4, 2)) == LACUNA_INVALID_ARGUMENT);
  CHECK_THAT(lacuna_last_error(), mentions("got 2 channels"));
  CHECK(lacuna_run_inputs(c.model) == LACUNA_INVALID_ARGUMENT);

  CModel::expect_ok(c.set_features(0, part, 4));
  const std::vector<Rows> outputs = c.run();
  const Values all = gather_by_mpi(part);
  const auto expected = network(
      Instance(), {make_row_tensor(Instance(), upload<Matrix<double>>(all, all.size() / 4, 4))});
  for (std::size_t i = 0; i < expected.size(); ++i) {
    CHECK_THAT(gather_by_mpi(outputs.at(i).values),
               is_within(1e-12, values_of(expected[i].tensor())));
  }
}

}  // namespace lacuna::test
