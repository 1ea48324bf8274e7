#pragma once

#include <deque>
#include <unordered_map>

#include "formats/onnx/obstacles.hpp"
#include "formats/torch/call.hpp"

namespace tg::torch {

/// A tensor of the program. PyTorch changes tensors in place, also through views, so its value
/// changes as the nodes are imported.
struct Symbol {
  /// Nothing before a stored tensor is first read, and after its node was declined.
  std::optional<ValueId> value;
  /// It is a result that the importer of its operator does not give.
  bool is_missing = false;
  /// For a parameter, a buffer or a constant: its name in the module.
  std::string stored_as;
  /// The tensor that owns the memory; null if this one does.
  Symbol* owner = nullptr;
  /// An owner counts its changes. A view has the count at which its value was computed.
  int64_t version = 0;
  /// An owner that a doubtful view may or may not have changed.
  bool is_unknown = false;

  // A view is result `index` of `node`, whose first argument is `parent`.
  Symbol* parent = nullptr;
  const Json* node = nullptr;
  size_t index = 0;
  class Importer* importer = nullptr;
  int depth = 0;
  /// The file does not say whether it is a view or a copy.
  bool is_doubtful = false;
};

/// Is thrown where a declined node's result is read. That needs no message of its own.
struct Declined {};

/// What the importers of a program and of its sub-graphs share.
struct Program {
  Archive& archive;
  onnx::Obstacles obstacles;
  std::deque<Symbol> symbols;
  std::vector<std::unique_ptr<Names>> inner_importers;
  std::set<std::string> layer_names;
};

/// Imports the nodes of one graph.
class Importer final : public Names {
 public:
  Importer(Program& program, const Json& graph, Builder& builder, int depth = 0);

  void bind(const std::string& name, Symbol& symbol) { symbols_[name] = &symbol; }
  void bind(const std::string& name, Number number) { numbers_[name] = number; }
  /// Notes what it declines among the program's obstacles.
  void run();

  Symbol& symbol(const std::string& name);
  ValueId read(Symbol& symbol);
  /// Gives a tensor new contents, which its views and its owner then have too.
  void write(Symbol& symbol, ValueId value);

  ValueId tensor(const std::string& name) override;
  Number number(const std::string& name) override;
  DType declared_dtype(const std::string& name) override;

 private:
  std::string layer_name(const Json& node);
  void import_node(const Json& node);
  void import_operator(const Json& node, const Call& call);
  void bind_results(const Json& node, const Results& results, Aliasing aliasing);
  ValueId as_declared(ValueId value, const std::string& name, bool trusts_shape);
  std::optional<bool> shares_memory(const std::string& source, const std::string& result) const;
  /// What a view would be if its parent had this value.
  ValueId view_of(const Symbol& view, ValueId parent);

  Importer& add_inner(const Json& argument, Builder& builder);
  void inline_wrapped(const Json& node);
  void import_cond(const Json& node, const Call& call);

  Program& program_;
  const Json& graph_;
  Builder& builder_;
  int depth_;
  std::unordered_map<std::string, Symbol*> symbols_;
  std::unordered_map<std::string, std::optional<Number>> numbers_;
  /// Within view_of(): the parent, and the value that it is taken to have.
  std::pair<const Symbol*, ValueId> stand_in_;
};

/// Imports an operator that changes no tensor in place. Results that are views count as copies.
Results import_functional(const Call& call);

/// A size or a stride as it was for the example inputs of the export.
int64_t example_size(const Json& size);

/// The names of the tensors among a list of arguments, in order.
std::vector<std::string> tensor_names(const Json& arguments);

}  // namespace tg::torch
