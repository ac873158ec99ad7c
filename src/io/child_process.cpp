#include "io/child_process.hpp"

#include <lacuna/core/error.hpp>

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <system_error>

namespace lacuna::detail {
namespace {

std::atomic<bool> is_allowed = false;

enum class Outcome : std::uint64_t { returned, refused, out_of_memory };

/// What the child sends before its text.
struct Reply {
  Outcome outcome = Outcome::returned;
  std::uint64_t bytes = 0;
};

/// A crash then leaves no core file and no backtrace, and a loop is ended.
void confine(std::uint64_t file_bytes) {
  for (const int signal : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT}) std::signal(signal, SIG_DFL);
  const rlimit no_core{0, 0};
  setrlimit(RLIMIT_CORE, &no_core);
  const rlim_t seconds = 5 + file_bytes / 50000;  // enough to inflate it a thousandfold
  const rlimit time{seconds, seconds};
  setrlimit(RLIMIT_CPU, &time);
  const int nowhere = open("/dev/null", O_WRONLY);
  if (nowhere >= 0) dup2(nowhere, STDERR_FILENO);
}

/// Any other exception ends the child as a crash does.
// NOLINTNEXTLINE(bugprone-exception-escape)
[[noreturn]] void answer(int descriptor, const std::function<std::string()>& parse) noexcept {
  Reply reply;
  std::string text;
  try {
    text = parse();
  } catch (const FileError& error) {
    reply.outcome = Outcome::refused;
    text = error.what();
  } catch (const std::bad_alloc&) {
    reply.outcome = Outcome::out_of_memory;
  }
  reply.bytes = text.size();
  if (std::FILE* const pipe = fdopen(descriptor, "w")) {
    std::fwrite(&reply, sizeof reply, 1, pipe);
    std::fwrite(text.data(), 1, text.size(), pipe);
    std::fflush(pipe);
  }
  _exit(0);  // the handlers of exit() are the parent's
}

class Child {
 public:
  Child(std::uint64_t file_bytes, const std::function<std::string()>& parse) {
    std::array<int, 2> ends{};
    if (pipe(ends.data()) != 0) refuse(errno);
    id_ = fork();
    const int error = errno;
    if (id_ == 0) {
      is_allowed = false;
      close(ends[0]);
      confine(file_bytes);
      answer(ends[1], parse);
    }
    close(ends[1]);
    pipe_ = ends[0];
    if (id_ > 0) return;
    close(pipe_);
    refuse(error);
  }
  ~Child() {
    close(pipe_);
    while (waitpid(id_, nullptr, 0) < 0 && errno == EINTR) continue;
  }
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;

  /// False if the child ends first.
  bool receive(void* place, std::size_t bytes) const {
    for (std::size_t done = 0; done < bytes;) {
      const ssize_t count = read(pipe_, static_cast<char*>(place) + done, bytes - done);
      if (count == 0 || (count < 0 && errno != EINTR)) return false;
      if (count > 0) done += count;
    }
    return true;
  }

 private:
  [[noreturn]] static void refuse(int error) {
    throw Error("cannot start a process to read a file in: " +
                std::generic_category().message(error));
  }

  pid_t id_ = -1;
  int pipe_ = -1;
};

}  // namespace

void allow_child_processes() { is_allowed = true; }

bool may_start_child_processes() { return is_allowed; }

std::optional<std::string> run_isolated(std::uint64_t file_bytes,
                                        const std::function<std::string()>& parse) {
  if (!is_allowed) return parse();
  const Child child(file_bytes, parse);
  Reply reply;
  if (!child.receive(&reply, sizeof reply)) return {};
  std::string text(reply.bytes, '\0');
  if (!child.receive(text.data(), text.size())) return {};
  if (reply.outcome == Outcome::refused) throw FileError(text);
  if (reply.outcome == Outcome::out_of_memory) throw std::bad_alloc();
  return text;
}

}  // namespace lacuna::detail
