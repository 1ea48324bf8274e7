#include "formats/tflite/import/survey.hpp"

#include <algorithm>
#include <set>

#include "base/error.hpp"
#include "base/text.hpp"
#include "formats/tflite/import/variables.hpp"

namespace tg::tflite {
namespace {

class Survey {
 public:
  explicit Survey(const FileReader& file) : file_(file) {}

  std::vector<std::string> run(int64_t entry) {
    enqueue(entry, Place::Main);
    while (!waiting_.empty()) {
      const auto [index, place] = waiting_.back();
      waiting_.pop_back();
      visit(file_.subgraph(index), place);
    }
    return std::move(lines_);
  }

 private:
  enum class Place : uint8_t { Main, Initialiser, Branch, Loop };

  void enqueue(int64_t index, Place place) {
    if (visited_.emplace(index, place).second) waiting_.emplace_back(index, place);
  }

  void visit(const fb::SubGraph& subgraph, Place place) {
    std::set<int64_t> seen{kAbsent};
    const auto check_tensors = [&](const std::vector<int64_t>& indices) {
      for (const int64_t index : indices) {
        if (!seen.insert(index).second) continue;
        const fb::Tensor& tensor = FileReader::tensor(subgraph, index);
        std::optional<std::string> why = file_.obstacle(tensor);
        if (is_complex(subgraph, index))
          why =
              "has element type COMPLEX64, but does not lead from RFFT2D to REAL, IMAG or "
              "COMPLEX_ABS";
        if (tensor.is_variable() && place != Place::Main) why = "is state within a subgraph";
        if (why) {
          lines_.push_back(
              fmt::format("tensor {} {}", quote(file_.tensor_name(subgraph, index)), *why));
        }
      }
    };
    check_tensors(file_.indices(subgraph.inputs()));
    std::set<int64_t> spectra;
    file_.for_each_operator(subgraph, [&](const fb::Operator& op, const std::string& label) {
      const Code code = file_.identify(op).code;
      std::vector<int64_t> inputs = file_.indices(op.inputs());
      // A handle is no value of the graph.
      if (is_variable_code(code) && !inputs.empty()) inputs.erase(inputs.begin());
      const bool reads_spectrum = !inputs.empty() && spectra.contains(inputs[0]) &&
                                  (moves_complex(code) || ends_complex(code));
      if (reads_spectrum) inputs.erase(inputs.begin());
      check_tensors(inputs);
      const std::vector<int64_t> outputs = file_.indices(op.outputs());
      if (code == Code::RFFT2D || (reads_spectrum && moves_complex(code))) {
        if (outputs.size() != 1 || !is_complex(subgraph, outputs[0]))
          bad_input("it must have one complex output");
        spectra.insert(outputs[0]);
      } else if (code != Code::VAR_HANDLE) {
        check_tensors(outputs);
      }
      check_tensors(file_.indices(op.intermediates()));
      check_operator(op, code, label, place);
    });
    for (const int64_t index : file_.indices(subgraph.outputs())) {
      if (spectra.contains(index)) check_tensors({index});
    }
  }

  static bool is_complex(const fb::SubGraph& subgraph, int64_t index) {
    return FileReader::tensor(subgraph, index).type() == fb::TensorType::COMPLEX64;
  }

  void check_operator(const fb::Operator& op, Code code, const std::string& label, Place place) {
    const bool knows_lists =
        code == Code::RESHAPE || code == Code::SQUEEZE || code == Code::VAR_HANDLE;
    if (!knows_lists && !FileReader::has_plain_options(op))
      lines_.push_back(label + " has options that Tensorglass does not know");
    if (place >= Place::Branch && (is_variable_code(code) || code == Code::CALL_ONCE))
      lines_.push_back(label + " uses a variable within IF or WHILE");
    const bool may_call_npu = place == Place::Main || place == Place::Branch;
    if (!may_call_npu && file_.identify(op).custom_name == kEthosU)
      lines_.push_back(label + " calls the NPU from within WHILE or CALL_ONCE");
    const Place inner = code == Code::CALL_ONCE            ? Place::Initialiser
                        : code == Code::IF && may_call_npu ? Place::Branch
                                                           : Place::Loop;
    for (const int64_t index : called_subgraphs(op, code)) enqueue(index, inner);
  }

  const FileReader& file_;
  std::set<std::pair<int64_t, Place>> visited_;
  std::vector<std::pair<int64_t, Place>> waiting_;
  std::vector<std::string> lines_;
};

template <class Options>
const Options& options_of(const fb::Operator& op) {
  const Options* options = op.builtin_options_as<Options>();
  if (!options) bad_input("it lacks its options");
  return *options;
}

}  // namespace

int64_t entry_subgraph(const FileReader& file, const std::string& signature,
                       const std::function<void(const std::string&)>& note) {
  const auto* known = file.model().signature_defs();
  std::vector<std::string> names;
  for (uint32_t i = 0; i < size_of(known); ++i) {
    const std::string name = text(known->Get(i)->signature_key());
    file.charge(name.size());
    if (!signature.empty() && name == signature) return known->Get(i)->subgraph_index();
    names.push_back(quote(name));
  }
  if (!signature.empty()) {
    bad_input("it has no signature {}; it has {}", quote(signature),
              names.empty() ? "none" : join(names, ", "));
  }
  if (names.size() > 1 && note) {
    note(fmt::format("the model has the signatures {}; the first is taken. Choose with --signature",
                     join(names, ", ")));
  }
  return names.empty() ? 0 : known->Get(0)->subgraph_index();
}

std::vector<int64_t> called_subgraphs(const fb::Operator& op, Code code) {
  if (code == Code::CALL_ONCE) return {options_of<fb::CallOnceOptions>(op).init_subgraph_index()};
  if (code == Code::IF) {
    const auto& options = options_of<fb::IfOptions>(op);
    return {options.then_subgraph_index(), options.else_subgraph_index()};
  }
  if (code != Code::WHILE) return {};
  const auto& options = options_of<fb::WhileOptions>(op);
  return {options.cond_subgraph_index(), options.body_subgraph_index()};
}

bool moves_complex(Code code) {
  constexpr Code kMoves[] = {Code::RESHAPE,   Code::SQUEEZE, Code::EXPAND_DIMS,
                             Code::TRANSPOSE, Code::SLICE,   Code::STRIDED_SLICE};
  return std::ranges::count(kMoves, code) > 0;
}

bool ends_complex(Code code) {
  return code == Code::REAL || code == Code::IMAG || code == Code::COMPLEX_ABS;
}

std::vector<std::string> survey(const FileReader& file, int64_t entry) {
  return Survey(file).run(entry);
}

}  // namespace tg::tflite
