#pragma once

#include <set>

#include "formats/tflite/file.hpp"

namespace tg::tflite {

inline bool is_variable_code(Code code) {
  return code == Code::VAR_HANDLE || code == Code::READ_VARIABLE || code == Code::ASSIGN_VARIABLE;
}

/// The name of the variable that a VAR_HANDLE stands for. It is never empty.
std::string variable_name(const fb::Operator& op);

/// A model's resource variables, by name. Each becomes a Scratch where it is first used.
class Variables {
 public:
  /// Unsupported unless `contents` is a constant.
  void initialise(const std::string& name, const Value& contents);
  /// Call where a CALL_ONCE has ended. Variables that were used before it get their first contents
  /// only there, during the first inference, as they do in TFLite Micro.
  void initialise_late(Graph& graph);
  /// `result` is the output as the file declares it.
  ValueId read(Graph& graph, const std::string& name, Value result);
  void write(Graph& graph, const std::string& name, ValueId value);

 private:
  ValueId state(Graph& graph, const std::string& name, TensorType type);

  std::map<std::string, Tensor> first_contents_;
  std::map<std::string, Tensor> late_contents_;
  std::map<std::string, ValueId> states_;
  /// The variables that may hold other numbers than a Scratch's default.
  std::set<std::string> changed_;
};

}  // namespace tg::tflite
