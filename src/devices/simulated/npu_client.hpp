#pragma once

#include <map>

#include "devices/simulated/board.hpp"
#include "runtime/accelerator.hpp"

namespace tg::runtime {

/// One session on a board's NPU. Its channels turn Delegate nodes into the driver's jobs.
class NpuClient final : public Accelerator {
 public:
  /// `compiled_for` is the NPU that the session's programs were made for.
  NpuClient(std::shared_ptr<Board> board, Npu compiled_for, const Claim& claim);
  ~NpuClient() override;

  std::unique_ptr<Channel> open(Flight& flight) override;

 private:
  class NpuChannel;
  struct Exposed;

  /// `part` of a constant, on the bus for as long as any step holds it.
  std::shared_ptr<const Exposed> expose(const std::shared_ptr<TensorBytes>& constant,
                                        ByteSpan part);

  std::shared_ptr<Board> board_;
  Npu compiled_for_;
  Client client_;
  std::mutex mutex_;
  std::map<const uint8_t*, std::weak_ptr<const Exposed>> exposed_;
};

}  // namespace tg::runtime
