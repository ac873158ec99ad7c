#include "core/fail.hpp"
#include "distributed/departures.hpp"
#include "distributed/gpu_aware.hpp"
#include "distributed/native.hpp"
#include "distributed/transport.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <cstdlib>

namespace lacuna {
namespace detail {
namespace {

void check(int status) {
  if (status == MPI_SUCCESS) return;
  char text[MPI_MAX_ERROR_STRING] = {};
  int length = 0;
  MPI_Error_string(status, text, &length);
  fail<Error>("Communicator", "MPI failed: ", text);
}

MpiDescription describe_mpi() {
  MpiDescription mpi;
  char version[MPI_MAX_LIBRARY_VERSION_STRING] = {};
  int length = 0;
  check(MPI_Get_library_version(version, &length));
  mpi.version = version;
  mpi.query = [](const char* name) {
    const auto query = reinterpret_cast<int (*)()>(dlsym(RTLD_DEFAULT, name));
    return query != nullptr && query() != 0;
  };
  if (const char* const value = std::getenv("MPICH_GPU_SUPPORT_ENABLED")) mpi.cray_switch = value;
  if (const void* const value = dlsym(RTLD_DEFAULT, "opal_cuda_support"))
    mpi.open_mpi_cuda_switch = *static_cast<const bool*>(value);
  return mpi;
}

/// Calls `visit(start, count)` for pieces of at most `most` items.
template <class Visit>
void for_each_piece(std::int64_t items, std::int64_t most, const Visit& visit) {
  for (std::int64_t start = 0; start < items; start += most) {
    visit(start, static_cast<int>(std::min(most, items - start)));
  }
}

class Requests final : public Messages {
 public:
  Requests() = default;
  Requests(const Requests&) = delete;
  Requests& operator=(const Requests&) = delete;
  ~Requests() override { wait_for_all(); }

  MPI_Request* add() { return &requests_.emplace_back(MPI_REQUEST_NULL); }

  bool poll() override {
    int is_done = 0;
    const int status = MPI_Testall(count(), requests_.data(), &is_done, MPI_STATUSES_IGNORE);
    if (status != MPI_SUCCESS) polled_status_ = status;
    if (is_done != 0) requests_.clear();
    return is_done != 0 && polled_status_ == MPI_SUCCESS;
  }

  void wait() override {
    check(wait_for_all());
    check(polled_status_);
  }

 private:
  [[nodiscard]] int count() const { return static_cast<int>(requests_.size()); }

  int wait_for_all() {
    const int status = MPI_Waitall(count(), requests_.data(), MPI_STATUSES_IGNORE);
    requests_.clear();
    return status;
  }

  std::vector<MPI_Request> requests_;
  int polled_status_ = MPI_SUCCESS;  ///< poll() runs inside kernels, and so cannot throw
};

class MpiTransport final : public Transport {
 public:
  MpiTransport(MPI_Comm given, const CommunicatorOptions& options) {
    check(MPI_Comm_dup(given, &own_));
    check(MPI_Comm_set_errhandler(own_, MPI_ERRORS_RETURN));
    check(MPI_Comm_rank(own_, &rank));
    check(MPI_Comm_size(own_, &size));
    MPI_Comm node = MPI_COMM_NULL;
    check(MPI_Comm_split_type(own_, MPI_COMM_TYPE_SHARED, rank, MPI_INFO_NULL, &node));
    check(MPI_Comm_rank(node, &node_rank));
    check(MPI_Comm_size(node, &node_size));
    check(MPI_Comm_free(&node));
    reads_device_memory = options.device_messages == DeviceMessages::automatic
                              ? is_gpu_aware(describe_mpi(), gpu_backend())
                              : options.device_messages == DeviceMessages::direct;
  }
  MpiTransport(const MpiTransport&) = delete;
  MpiTransport& operator=(const MpiTransport&) = delete;

  MpiAccess access() override {
    MpiAccess granted = access_mpi("Communicator");
    announce_late_departures();
    return granted;
  }

  void release() override { MPI_Comm_free(&own_); }

  [[nodiscard]] MPI_Comm native() const { return own_; }

  void reduce(void* values, std::int64_t count, Number type, Combine combine) override {
    const MPI_Datatype types[] = {MPI_INT64_T, MPI_FLOAT, MPI_DOUBLE};
    const int bytes = type == Number::float32 ? 4 : 8;
    for_each_piece(count, piece_bytes / bytes, [&](std::int64_t start, int length) {
      check(MPI_Allreduce(MPI_IN_PLACE, static_cast<char*>(values) + start * bytes, length,
                          types[static_cast<int>(type)],
                          combine == Combine::sum ? MPI_SUM : MPI_MAX, own_));
    });
  }

  std::unique_ptr<Messages> start_max(std::int64_t* values, int count) override {
    auto requests = std::make_unique<Requests>();
    check(MPI_Iallreduce(MPI_IN_PLACE, values, count, MPI_INT64_T, MPI_MAX, own_, requests->add()));
    return requests;
  }

  void broadcast(void* data, std::int64_t bytes, int root) override {
    for_each_piece(bytes, piece_bytes, [&](std::int64_t start, int length) {
      check(MPI_Bcast(static_cast<char*>(data) + start, length, MPI_BYTE, root, own_));
    });
  }

  std::vector<std::int64_t> all_to_all(const std::vector<std::int64_t>& values) override {
    std::vector<std::int64_t> received(size);
    check(MPI_Alltoall(values.data(), 1, MPI_INT64_T, received.data(), 1, MPI_INT64_T, own_));
    return received;
  }

  // One tag serves, since MPI keeps the messages between two ranks in order.
  std::unique_ptr<Messages> start(const std::vector<Message>& sends,
                                  const std::vector<Message>& receives) override {
    auto requests = std::make_unique<Requests>();
    for (const Message& message : receives) {
      for_each_piece(message.bytes, piece_bytes, [&](std::int64_t start, int length) {
        check(MPI_Irecv(message.data + start, length, MPI_BYTE, message.peer, 0, own_,
                        requests->add()));
      });
    }
    for (const Message& message : sends) {
      for_each_piece(message.bytes, piece_bytes, [&](std::int64_t start, int length) {
        check(MPI_Isend(message.data + start, length, MPI_BYTE, message.peer, 0, own_,
                        requests->add()));
      });
    }
    return requests;
  }

 private:
  MPI_Comm own_ = MPI_COMM_NULL;
};

}  // namespace

MPI_Comm native_communicator(const Communicator& ranks) {
  return static_cast<MpiTransport&>(Transport::of(ranks)).native();
}

}  // namespace detail

Communicator make_communicator(MPI_Comm ranks, const CommunicatorOptions& options) {
  constexpr const char* name = "make_communicator";
  const detail::MpiAccess access = detail::access_mpi(name);
  if (ranks == MPI_COMM_NULL) detail::fail(name, "got MPI_COMM_NULL, expected a communicator");
  int joins_two_groups = 0;
  detail::check(MPI_Comm_test_inter(ranks, &joins_two_groups));
  if (joins_two_groups != 0) detail::fail(name, "got an intercommunicator, expected one group");
  detail::announce_late_departures();
  Communicator made(
      detail::watch_for_departure(std::make_unique<detail::MpiTransport>(ranks, options)));
  if (detail::start_mpi_client != nullptr) detail::start_mpi_client();
  return made;
}

}  // namespace lacuna
