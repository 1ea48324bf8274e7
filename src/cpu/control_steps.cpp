#include <algorithm>

#include "cpu/executor.hpp"
#include "cpu/steps.hpp"
#include "graph/ops/if.hpp"
#include "graph/ops/loop.hpp"

namespace tg::cpu {
namespace {

bool holds(ByteSpan condition) {
  return std::ranges::any_of(condition, [](uint8_t byte) { return byte != 0; });
}

std::shared_ptr<Executor> executor_of(const Context& context, const Graph& graph) {
  return std::make_shared<Executor>(graph, context.workers.pool(), context.provider, context.plan,
                                    context.table, context.watcher);
}

/// The carried values live in the Loop's outputs. The body writes their next ones elsewhere, since
/// it may hand one input on as another.
class Looping {
 public:
  Looping(const Context& context, const ops::Loop& op, DType limit_type)
      : op_(op),
        limit_type_(limit_type),
        body_(executor_of(context, *op.body)),
        arguments_(op.body->inputs.size()),
        results_(op.body->outputs.size()) {
    for (int64_t i = 0; i <= op.carried; ++i)
      next_.emplace_back(op.body->type(op.body->outputs[i]).bytes());
  }

  void operator()(Buffers inputs, Buffers outputs) {
    const size_t carried = op_.carried;
    std::ranges::copy(inputs.subspan(1), arguments_.begin());
    std::ranges::copy(next_, results_.begin());
    for (size_t i = 0; i < carried; ++i) {
      std::ranges::copy(inputs[i + 2], outputs[i].begin());
      arguments_[i + 1] = outputs[i];
    }
    for (const std::span<uint8_t> stacked : outputs.subspan(carried)) std::ranges::fill(stacked, 0);
    const int64_t count =
        op_.iterate(load_integer(limit_type_, inputs[0].data()), holds(inputs[1]),
                    [&](int64_t iteration, bool& goes_on) {
                      arguments_[0] = {reinterpret_cast<uint8_t*>(&iteration), sizeof iteration};
                      for (size_t i = carried; i + 1 < outputs.size(); ++i) {
                        const size_t row = outputs[i].size() / op_.rows;
                        results_[i + 1] = outputs[i].subspan(iteration * row, row);
                      }
                      goes_on = body_->run_into(arguments_, results_) && holds(next_[0]);
                      for (size_t i = 0; i < carried; ++i)
                        std::ranges::copy(next_[i + 1], outputs[i].begin());
                    });
    store(outputs.back().data(), count);
  }

 private:
  ops::Loop op_;
  DType limit_type_;
  std::shared_ptr<Executor> body_;
  std::vector<std::span<uint8_t>> arguments_, results_;
  std::vector<Bytes> next_;  ///< The next iteration's condition and carried values.
};

}  // namespace

bool has_own_executors(const Node& node) { return node.as<ops::If>() || node.as<ops::Loop>(); }

Step control_step(const Context& context, const Work& work) {
  if (!has_own_executors(work)) return {};
  if (const auto* loop = work.as<ops::Loop>())
    return Looping(context, *loop, context.in(work).dtype);
  const auto* op = work.as<ops::If>();
  return [yes = executor_of(context, *op->then_graph), no = executor_of(context, *op->else_graph)](
             Buffers inputs, Buffers outputs) {
    (holds(inputs[0]) ? yes : no)->run_into(inputs.subspan(1), outputs);
  };
}

}  // namespace tg::cpu
