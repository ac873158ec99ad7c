#include <lacuna/io/onnx.hpp>

#include "distributed/shared_scratch.hpp"
#include "support/c_model.hpp"

namespace lacuna::test {

TEMPLATE_TEST_CASE("a user's network runs from its file on any ranks, in an engine and from C",
                   "[deployment]", double, float) {
  using T = TestType;
  GatedUNet<T> network;
  for (const bool shares_cells : {true, false}) {
    const SharedScratch directory;
    const std::string path = directory.path("net.onnx");
    world().together([&] {
      if (world().rank() == 0) save_onnx(path, traced_unet(network, shares_cells));
    });
    const CModel from_c(path, c_scalar<T>);
    CModel::expect_ok(lacuna_set_communicator(from_c.model, MPI_Comm_c2f(MPI_COMM_WORLD)));
    for (const int batch_size : {1, 3}) {
      CAPTURE(shares_cells, batch_size);
      EngineOptions options;
      options.batch_size = batch_size;
      options.communicator = world();
      Engine<T> engine(Instance(), load_onnx(path), options);
      for (const UNetFrame& frame : unet_frames(batch_size, shares_cells)) {
        const std::vector<Rows> whole = run_module(network, frame);
        const UNetFrame own = frame.part(world());
        check_heads(run_engine(engine, own), own, whole, unet_tolerance<T>);
        INFO("from C");
        check_heads(from_c.run(own), own, whole, unet_tolerance<T>);
      }
    }
  }
}

}  // namespace lacuna::test
