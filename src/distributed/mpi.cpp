#include "core/fail.hpp"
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

/// No standard call tells, and the library at run time may not be the one that was compiled for.
bool mpi_reads_device_memory() {
  if (const char* const cray = std::getenv("MPICH_GPU_SUPPORT_ENABLED")) return *cray == '1';
  for (const char* const name : {"MPIX_Query_cuda_support", "MPIX_Query_rocm_support"}) {
    const auto query = reinterpret_cast<int (*)()>(dlsym(RTLD_DEFAULT, name));
    if (query != nullptr && query() != 0) return true;
  }
  return false;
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
                              ? mpi_reads_device_memory()
                              : options.device_messages == DeviceMessages::direct;
  }
  MpiTransport(const MpiTransport&) = delete;
  MpiTransport& operator=(const MpiTransport&) = delete;
  ~MpiTransport() override {
    if (is_mpi_running()) MPI_Comm_free(&own_);
  }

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

  std::vector<std::int64_t> transpose(const std::vector<std::int64_t>& values) override {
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

bool is_mpi_running() {
  int has_started = 0;
  int has_ended = 0;
  MPI_Initialized(&has_started);
  MPI_Finalized(&has_ended);
  return has_started != 0 && has_ended == 0;
}

MPI_Comm native_communicator(const Communicator& ranks) {
  return static_cast<MpiTransport&>(Transport::of(ranks)).native();
}

}  // namespace detail

Communicator make_communicator(MPI_Comm ranks, const CommunicatorOptions& options) {
  constexpr const char* name = "make_communicator";
  if (!detail::is_mpi_running())
    detail::fail(name, "MPI is not running; call MPI_Init_thread first");
  if (ranks == MPI_COMM_NULL) detail::fail(name, "got MPI_COMM_NULL, expected a communicator");
  int joins_two_groups = 0;
  detail::check(MPI_Comm_test_inter(ranks, &joins_two_groups));
  if (joins_two_groups != 0) detail::fail(name, "got an intercommunicator, expected one group");
  return Communicator(std::make_shared<detail::MpiTransport>(ranks, options));
}

}  // namespace lacuna
