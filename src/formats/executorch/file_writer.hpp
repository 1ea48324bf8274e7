#pragma once

#include <variant>

#include "base/arena.hpp"
#include "formats/executorch/file.hpp"

namespace tg::executorch {

/// A tensor of the method, by its index among the values.
struct Slot {
  int32_t index;
};

/// The first alternative is None.
using Argument = std::variant<std::monostate, Slot, int64_t, double, bool, std::string_view, Shape,
                              std::vector<Slot>>;

/// Builds a .pte file with the one method "forward", and plans the memory of its tensors.
class FileWriter {
 public:
  /// A tensor in planned memory.
  Slot add_tensor(const TensorType& type, std::string name = "");
  Slot add_constant(Tensor tensor);
  /// Sees a tensor in another shape, without a copy.
  Slot add_view(Slot of, const Shape& shape);
  const TensorType& type(Slot slot) const { return tensors_.at(slot.index).type; }
  bool is_planned(Slot slot) const {
    return tensors_.at(slot.index).memory && !tensors_.at(slot.index).is_view;
  }
  void set_name(Slot slot, std::string name) { tensors_.at(slot.index).name = std::move(name); }

  /// `kernel` is as "aten::add.out". It gets `results` after its arguments.
  void add_kernel(std::string_view kernel, const std::vector<Argument>& arguments,
                  const std::vector<Slot>& results);
  void add_delegate(Bytes blob, const std::map<std::string_view, std::string>& specs,
                    const std::vector<Slot>& operands);

  /// Each once, in the order of first use.
  const std::vector<std::string>& kernels() const { return kernels_; }
  Bytes finish(const std::vector<Slot>& inputs, const std::vector<Slot>& outputs);

 private:
  struct Entry {
    TensorType type;
    std::string name;
    uint32_t contents = 0;
    /// Which of `lifetimes_` holds its elements, unless they are constant.
    std::optional<size_t> memory;
    bool is_view = false;
  };

  Slot add_entry(Entry entry);
  int32_t add_value(const Argument& argument);
  template <class T>
  int32_t add_content(flatbuffers::Offset<T> content);
  void add_call(std::string_view kernel, const std::vector<int32_t>& arguments);
  void touch(Slot slot, int64_t time_step);
  /// Gives the size of the planned buffer.
  int64_t write_tensors();
  Bytes with_segments(flatbuffers::Offset<fb::Method> method);

  flatbuffers::FlatBufferBuilder builder_;
  std::vector<flatbuffers::Offset<fb::Value>> values_;
  std::vector<flatbuffers::Offset<fb::Instruction>> instructions_;
  std::vector<flatbuffers::Offset<fb::Delegate>> delegates_;
  std::map<int32_t, Entry> tensors_;
  std::map<int64_t, int32_t> integers_;
  std::vector<Lifetime> lifetimes_;
  std::vector<std::string> kernels_;
  std::vector<Tensor> constants_;
  std::vector<Bytes> blobs_;
};

}  // namespace tg::executorch
