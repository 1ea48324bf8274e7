#include "cpu/reference_step.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/poll.hpp"
#include "graph/ops/custom.hpp"

namespace tg::cpu {
namespace {

class Evaluation {
 public:
  Evaluation(const Graph& graph, const Node& node, const std::vector<bool>& is_state,
             ReferenceMemory* memory)
      : op_(node.op), memory_(memory), input_count_(node.inputs.size()) {
    for (const std::vector<ValueId>* ids : {&node.inputs, &node.outputs}) {
      for (const ValueId id : *ids) add(graph.values[id], is_state[id]);
    }
    if (memory) rehearse();
  }

  void operator()(Buffers inputs, Buffers outputs) const {
    for (const size_t i : copied_) {
      TensorBytes& bytes = *tensors_[i].storage;
      i < input_count_ ? bytes.assign(inputs[i])
                       : bytes.assign(outputs[i - input_count_].size(), 0);
    }
    evaluate();
    for (const size_t i : written_) {
      std::ranges::copy(tensors_[i].bytes(),
                        (i < input_count_ ? inputs[i] : outputs[i - input_count_]).begin());
    }
    if (memory_) return;
    for (const size_t i : copied_) *tensors_[i].storage = Bytes();
  }

 private:
  void add(const Value& value, bool is_state) {
    const size_t place = tensors_.size();
    if (value.is_constant()) return tensors_.push_back(value.constant());
    if (memory_ && memory_->operands.size() == copied_.size())
      memory_->operands.push_back(std::make_shared<TensorBytes>());
    tensors_.push_back({value.type, memory_ ? memory_->operands[copied_.size()]
                                            : std::make_shared<TensorBytes>()});
    copied_.push_back(place);
    if (is_state || place >= input_count_) written_.push_back(place);
  }

  /// Integers are 0, which is an index into anything. Floats are NaN, which passes no threshold:
  /// boxes of zeros would be the slowest input that NMS can have.
  void rehearse() const {
    poll_caller();
    for (const size_t i : copied_) {
      const TensorType& type = tensors_[i].type;
      tensors_[i].storage->assign(type.bytes(),
                                  i < input_count_ && is_float(type.dtype) ? 0xFF : 0);
    }
    try {
      evaluate();
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
      // The dummy inputs may be invalid, as for a division, but the memory has been sized by then.
    }
    memory_->temporaries.grow();
  }

  void evaluate() const {
    const WorkMemory::Use use(memory_ ? &memory_->temporaries : nullptr);
    const Tensors all = tensors_;
    op_->evaluate(all.first(input_count_), all.subspan(input_count_));
  }

  std::shared_ptr<const Op> op_;
  ReferenceMemory* memory_;
  size_t input_count_;
  std::vector<Tensor> tensors_;  ///< The inputs, then the outputs.
  std::vector<size_t> copied_;   ///< The inputs that are not constants.
  std::vector<size_t> written_;
};

}  // namespace

Step reference_step(const Graph& graph, const Node& node, const std::vector<bool>& is_state,
                    ReferenceMemory* memory) {
  if (gives_nothing(graph, node)) return [](Buffers, Buffers) {};
  // The user's code is called only for inferences, and allocates as it likes.
  return Evaluation(graph, node, is_state, node.as<ops::Custom>() ? nullptr : memory);
}

}  // namespace tg::cpu
