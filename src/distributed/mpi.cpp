#include "core/fail.hpp"
#include "distributed/collectives.hpp"
#include "distributed/departures.hpp"
#include "distributed/gpu_aware.hpp"
#include "distributed/native.hpp"
#include "distributed/transport.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <cstddef>
#include <cstdlib>
#include <cstring>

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

class MpiRequests final : public Requests {
 public:
  MpiRequests(MPI_Comm ranks, std::int64_t& unmatched) : ranks_(ranks), unmatched_(unmatched) {}
  MpiRequests(const MpiRequests&) = delete;
  MpiRequests& operator=(const MpiRequests&) = delete;
  ~MpiRequests() override {
    if (!requests_.empty()) MPI_Waitall(count(), requests_.data(), MPI_STATUSES_IGNORE);
  }

  MPI_Request* add(bool is_receive = false) {
    is_receive_.push_back(is_receive);
    return &requests_.emplace_back(MPI_REQUEST_NULL);
  }

  void send(int peer, int tag, const char* data, int bytes, bool is_synchronous) override {
    check(is_synchronous ? MPI_Issend(data, bytes, MPI_BYTE, peer, tag, ranks_, add())
                         : MPI_Isend(data, bytes, MPI_BYTE, peer, tag, ranks_, add()));
    ++unmatched_;
  }

  void receive(int peer, int tag, char* data, int bytes) override {
    check(MPI_Irecv(data, bytes, MPI_BYTE, peer, tag, ranks_, add(true)));
    --unmatched_;
  }

  bool poll() override {
    if (requests_.empty()) return true;
    int is_done = 0;
    check(MPI_Testall(count(), requests_.data(), &is_done, MPI_STATUSES_IGNORE));
    if (is_done != 0) forget();
    return is_done != 0;
  }

  void cancel_receives() noexcept override {
    for (int i = 0; i < count(); ++i) {
      if (!is_receive_[i] || requests_[i] == MPI_REQUEST_NULL) continue;
      MPI_Status status;
      int was_cancelled = 0;
      MPI_Cancel(&requests_[i]);
      MPI_Wait(&requests_[i], &status);
      MPI_Test_cancelled(&status, &was_cancelled);
      if (was_cancelled != 0) ++unmatched_;
    }
  }

  void detach() noexcept override {
    for (MPI_Request& request : requests_) {
      if (request != MPI_REQUEST_NULL) MPI_Request_free(&request);
    }
    forget();
  }

 private:
  [[nodiscard]] int count() const { return static_cast<int>(requests_.size()); }
  void forget() {
    requests_.clear();
    is_receive_.clear();
  }

  MPI_Comm ranks_;
  std::int64_t& unmatched_;
  std::vector<MPI_Request> requests_;
  std::vector<bool> is_receive_;
};

void keep_first_fault(void* given, void* kept, int* /*count*/, MPI_Datatype* /*type*/) {
  int ranks[2] = {};  // MPI's own buffers need not be aligned
  static_assert(offsetof(Fault, rank) == 0);
  std::memcpy(&ranks[0], given, sizeof(int));
  std::memcpy(&ranks[1], kept, sizeof(int));
  if (ranks[0] < ranks[1]) std::memcpy(kept, given, sizeof(Fault));
}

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
    const int* bound = nullptr;
    int is_known = 0;
    check(MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, static_cast<void*>(&bound), &is_known));
    if (is_known != 0) most_tag = *bound - (*bound - 255) % 256;
    check(MPI_Type_contiguous(sizeof(Fault), MPI_BYTE, &fault_type_));
    check(MPI_Type_commit(&fault_type_));
    check(MPI_Op_create(keep_first_fault, 1, &first_fault_));
    reads_device_memory = options.device_messages == DeviceMessages::automatic
                              ? is_gpu_aware(describe_mpi(), gpu_backend())
                              : options.device_messages == DeviceMessages::direct;
    sum_block_rows = options.reproducible_sums ? options.block_rows : 0;
  }
  MpiTransport(const MpiTransport&) = delete;
  MpiTransport& operator=(const MpiTransport&) = delete;

  MpiAccess access() override {
    MpiAccess granted = access_mpi("Communicator");
    announce_late_departures();
    return granted;
  }

  void release() override {
    MPI_Op_free(&first_fault_);
    MPI_Type_free(&fault_type_);
    // A later communicator could take this one's place, and with it the messages still under way.
    if (!protocol.has_strays) MPI_Comm_free(&own_);
    for (const Strays& left : protocol.strays) left.requests->detach();
    // MPI may yet read their memory, and Kokkos may be gone.
    static auto* const kept = new std::vector<Strays>;
    kept->insert(kept->end(), protocol.strays.begin(), protocol.strays.end());
    protocol.strays.clear();
  }

  [[nodiscard]] MPI_Comm native() const { return own_; }

  std::unique_ptr<Requests> start_max(std::int64_t* values, int count) override {
    auto requests = std::make_unique<MpiRequests>(own_, unmatched);
    check(MPI_Iallreduce(MPI_IN_PLACE, values, count, MPI_INT64_T, MPI_MAX, own_, requests->add()));
    return requests;
  }

  std::unique_ptr<Requests> start_first_fault(Fault& fault) override {
    auto requests = std::make_unique<MpiRequests>(own_, unmatched);
    check(
        MPI_Iallreduce(MPI_IN_PLACE, &fault, 1, fault_type_, first_fault_, own_, requests->add()));
    return requests;
  }

  std::int64_t sum(std::int64_t value) override {
    check(MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT64_T, MPI_SUM, own_));
    return value;
  }

  void broadcast(void* data, std::int64_t bytes, int root) override {
    for (std::int64_t at = 0; at < bytes; at += piece_bytes) {
      check(MPI_Bcast(static_cast<char*>(data) + at,
                      static_cast<int>(std::min(piece_bytes, bytes - at)), MPI_BYTE, root, own_));
    }
  }

  std::unique_ptr<Requests> new_requests() override {
    return std::make_unique<MpiRequests>(own_, unmatched);
  }

  std::optional<Arrival> probe(int peer, int tag) override {
    MPI_Status status;
    int has_come = 0;
    check(MPI_Iprobe(peer == any ? MPI_ANY_SOURCE : peer, tag == any ? MPI_ANY_TAG : tag, own_,
                     &has_come, &status));
    if (has_come == 0) return std::nullopt;
    Arrival arrival{status.MPI_SOURCE, status.MPI_TAG, 0};
    check(MPI_Get_count(&status, MPI_BYTE, &arrival.bytes));
    return arrival;
  }

  void receive(const Arrival& arrival, char* data) override {
    check(MPI_Recv(data, arrival.bytes, MPI_BYTE, arrival.peer, arrival.tag, own_,
                   MPI_STATUS_IGNORE));
    --unmatched;
  }

 private:
  MPI_Comm own_ = MPI_COMM_NULL;
  MPI_Datatype fault_type_ = MPI_DATATYPE_NULL;
  MPI_Op first_fault_ = MPI_OP_NULL;
};

/// Collective, so that all ranks throw.
void check_block_rows(const char* operation, MPI_Comm ranks, const CommunicatorOptions& options) {
  constexpr std::int64_t off = std::int64_t{1} << 32;
  const std::int64_t rows = options.reproducible_sums ? options.block_rows : off;
  std::int64_t bounds[] = {rows, -rows};
  check(MPI_Allreduce(MPI_IN_PLACE, bounds, 2, MPI_INT64_T, MPI_MAX, ranks));
  if (bounds[0] != -bounds[1]) {
    fail(operation,
         "the ranks differ in reproducible_sums or block_rows; expected the same on all");
  }
  if (rows != off && (rows < 64 || rows > 65536 || (rows & (rows - 1)) != 0)) {
    fail(operation, "got block_rows ", rows, ", expected a power of two from 64 to 65536");
  }
}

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
  detail::check_block_rows(name, ranks, options);
  Communicator made(
      detail::watch_for_departure(std::make_unique<detail::MpiTransport>(ranks, options)));
  if (detail::start_mpi_client != nullptr) detail::start_mpi_client();
  return made;
}

void resynchronize(const Communicator& ranks) {
  constexpr const char* name = "resynchronize";
  if (!ranks.is_distributed()) return;
  if (detail::is_within_together(ranks)) detail::fail(name, "was called inside together");
  ranks.together([&] { detail::start_afresh(detail::Transport::of(ranks), name); });
}

}  // namespace lacuna
