#pragma once

#include <string>
#include <string_view>
#include <unordered_map>

#include "graph/graph.hpp"

// The text form, one statement a line. Attributes that have their default value are left out:
//
//   input %x: int8[1, 4] scale=[0.5] zero_point=[-1]
//   const %w: float32[2] = [1, 2.5]
//   %0 "a name that is no label": float32[1, 4] arena=16 = Convert(%x) from "layer"
//   output %0
//
// Exact scales follow the others as `exact=[multiplier, shift, ...] rounding=half_up`.
// The type of weights in blocks ends as in `blocks=int4 group=32 wide_scales offsets`.
// An input that the model was specialised on ends in `= [16000]`, like a constant. The sub-graphs
// of a node come before it, each between lines `{` and `}` and with labels of its own; the node
// then has attributes such as `then=graph else=graph`, which take them in order.
namespace tg {

/// The operator's name, such as "Conv", with its kind if it has kinds, as in "Pool max".
std::string short_name(const Op& op);

/// The name of an operator and all short names that it can have; none if there is no such operator.
std::vector<std::string> short_names(const std::string& name);

/// Whether two operators are of one kind and have equal attributes.
bool same_operator(const Op& one, const Op& other);

/// The name and the attributes that differ from their defaults.
std::string to_text(const Op& op);

/// For people: constants of more than 16 elements show as `...`.
std::string to_text(const Graph& graph);

/// The contents of stored constants by number. Equal ones have one number.
class Blobs {
 public:
  int64_t add(const std::shared_ptr<TensorBytes>& contents);
  const std::vector<std::shared_ptr<TensorBytes>>& all() const { return all_; }

 private:
  std::vector<std::shared_ptr<TensorBytes>> all_;
  std::unordered_map<std::string_view, int64_t> numbers_;
};

/// For storage: constants and long lists of scales are added to `blobs`, and the text gives their
/// numbers.
std::string to_text(const Graph& graph, Blobs& blobs);

/// Each tensor copies its scales, so one blob may serve only so many tensors of a text: a small
/// file must not ask for much memory.
inline constexpr int kMostUsesOfScales = 4;

/// Gives the blob of a number, or null if there is none.
using FindBlob = std::function<std::shared_ptr<TensorBytes>(int64_t number)>;

/// Reads either form, unless constants were left out, and verifies the result.
Graph parse_graph(std::string_view text, const FindBlob& find_blob = {});

}  // namespace tg
