// The C calls that start Kokkos, and load, place, save and free models.

#include "capi/model.hpp"
#include "core/device_locks.hpp"
#include "core/start_kokkos.hpp"
#include "distributed/native.hpp"

#include <atomic>

namespace lacuna::detail {
namespace {

/// Kokkos aborts if it is started twice, or stopped under a View.
std::atomic<bool> was_started_here{false};

Communicator from_handle(const char* operation, [[maybe_unused]] int handle) {
#if defined(LACUNA_ENABLE_MPI)
  if (!is_mpi_running()) fail(operation, "MPI is not running; call MPI_Init_thread first");
  const auto ranks = MPI_Comm_f2c(handle);
  if (ranks == MPI_Comm{}) {  // as Open MPI gives for a number that it does not know
    fail(operation, "got ", handle, ", expected the Fortran handle of a communicator");
  }
  return make_communicator(ranks);
#else
  fail(operation, "this build has no LACUNA_ENABLE_MPI");
#endif
}

LoadSettings settings_of(const char* operation, int scalar, int flags) {
  constexpr int both_int8 = LACUNA_INT8 | LACUNA_INT8_WEIGHTS;
  constexpr int both_pointwise = LACUNA_POINTWISE_SPCONV | LACUNA_POINTWISE_AS_SHAPED;
  constexpr int known = both_int8 | both_pointwise | LACUNA_ALLOW_UNLIKE | LACUNA_NO_GRAPH;
  LoadSettings settings{model_scalar(operation, scalar)};
  if ((flags & ~known) != 0 || (flags & both_int8) == both_int8 ||
      (flags & both_pointwise) == both_pointwise) {
    fail(operation, "got flags ", flags,
         ", expected at most one LACUNA_INT8 flag and one LACUNA_POINTWISE flag");
  }
  if ((flags & LACUNA_INT8) != 0 && scalar != LACUNA_FLOAT16)
    fail(operation, "got LACUNA_INT8 beside scalar ", scalar, ", expected LACUNA_FLOAT16");
  if ((flags & LACUNA_INT8) != 0) settings.quantization = Quantization::int8;
  if ((flags & LACUNA_INT8_WEIGHTS) != 0) settings.quantization = Quantization::weights;
  if ((flags & LACUNA_POINTWISE_SPCONV) != 0) settings.file.pointwise = PointwiseWeights::spconv;
  if ((flags & LACUNA_POINTWISE_AS_SHAPED) != 0)
    settings.file.pointwise = PointwiseWeights::as_shaped;
  settings.allows_unlike = (flags & LACUNA_ALLOW_UNLIKE) != 0;
  settings.uses_graph = (flags & LACUNA_NO_GRAPH) == 0;
  return settings;
}

}  // namespace
}  // namespace lacuna::detail

using namespace lacuna;
using namespace lacuna::detail;

int lacuna_start_kokkos(int device) {
  return status_of([&] {
    bool has_run = Kokkos::is_initialized() || was_started_here;
#if KOKKOS_VERSION >= 30700
    has_run = has_run || Kokkos::is_finalized();
#endif
    if (has_run) fail("start_kokkos", "Kokkos has been started already, and can start only once");
    start_kokkos(device, 0);
    was_started_here = true;
  });
}

int lacuna_stop_kokkos() {
  constexpr const char* name = "stop_kokkos";
  return status_of([&] {
    if (!was_started_here || !Kokkos::is_initialized())
      fail(name, "Kokkos is not running by lacuna_start_kokkos");
    if (live_handles() > 0) fail(name, live_handles(), " models or builders have not been freed");
    Kokkos::finalize();
  });
}

int lacuna_choose_device(int communicator, int* device) {
  constexpr const char* name = "choose_device";
  return status_of([&] {
    const int chosen = choose_device(from_handle(name, communicator));
    given(name, "a place for the device", device) = chosen;
  });
}

int lacuna_load_model(const char* path, int scalar, lacuna_model** model) {
  return lacuna_load_model_with(path, scalar, 0, model);
}

int lacuna_load_model_with(const char* path, int scalar, int flags, lacuna_model** model) {
  constexpr const char* name = "load_model";
  return status_of([&] {
    given(name, "a place for the model", model) = nullptr;
    given(name, "a path", path);
    const LoadSettings settings = settings_of(name, scalar, flags);
    require_kokkos(name);
    *model = CModel::make(Network::load(path, settings));
  });
}

void lacuna_free_model(lacuna_model* model) {
  if (model == nullptr) return;
  status_of([&] {
    auto* const object =
        static_cast<CModel*>(release_handle("free_model", HandleKind::model, model));
    if (!Kokkos::is_initialized()) return;  // after Kokkos has gone, its Views cannot be freed
    const FenceLock lock;
    const std::unique_ptr<CModel> owned(object);
    owned->wait();
  });
}

int lacuna_save_checkpoint(lacuna_model* model, const char* path) {
  constexpr const char* name = "save_checkpoint";
  return collective_status(name, model, [&](CModel& own) {
    own.network.save_checkpoint(name, own.exec(), &given(name, "a path", path), own.inputs.ranks());
  });
}

int lacuna_save_onnx(lacuna_model* model, const char* path) {
  constexpr const char* name = "save_onnx";
  return collective_status(name, model, [&](CModel& own) {
    own.network.save_onnx(name, own.exec(), &given(name, "a path", path), own.inputs.ranks());
  });
}

int lacuna_set_stream(lacuna_model* model, void* stream) {
  constexpr const char* name = "set_stream";
  return status_of([&] { CModel::of(name, model).set_stream(name, stream); });
}

int lacuna_set_communicator(lacuna_model* model, int communicator) {
  constexpr const char* name = "set_communicator";
  return status_of([&] {
    const Communicator ranks = from_handle(name, communicator);
    CModel& own = *ranks.together([&] { return &CModel::of(name, model); });
    own.inputs.reset(ranks);
    own.outputs.clear();
  });
}
