#include "deploy/c_text.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/hash.hpp"
#include "base/text.hpp"
#include "graph/nested.hpp"
#include "graph/ops/scratch.hpp"

namespace tg::c {
namespace {

constexpr const char* kPortMacros = R"(#define {P}_INPUT_COUNT {inputs}
#define {P}_OUTPUT_COUNT {outputs}
#define {P}_HAS_SELF_TEST {has_self_test}
#define {P}_TEST_STEPS {test_steps}
)";

constexpr const char* kPortDeclarations = R"(struct {p}_tensor {{
  const char* name;
  size_t bytes;
  /* real = scale * (stored - zero_point); the scale is 0 where there is none. */
  float scale;
  int32_t zero_point;
  const char* type; /* Such as "int8" or "float32". */
  /* Elements lie in row-major order of this shape. */
  int32_t rank;
  int32_t shape[{most_axes}];
  /* "NHWC" or "NCHW" for an image. Otherwise it is "", and the axes are the source model's. */
  const char* layout;
}};

extern const struct {p}_tensor {p}_inputs[];
extern const struct {p}_tensor {p}_outputs[];

#if {P}_HAS_SELF_TEST
/* In model_self_test.c. Given these inputs, the first {P}_TEST_STEPS inferences must give these
   outputs: byte for byte if no operator is inexact. A tensor's steps follow each other. */
extern const uint8_t* const {p}_test_inputs[];
extern const uint8_t* const {p}_test_outputs[];
#endif

)";

constexpr std::string_view kSealStart = "/* Hash of the text above: ";

std::string sealed(std::string_view source) {
  return fmt::format("{}{}{} */\n", source, kSealStart, content_hash(as_bytes(source)));
}

std::string tensor_table(const std::string& prefix, std::string_view role,
                         const std::vector<TensorSpec>& ports,
                         std::span<const std::string> layouts) {
  std::string source = fmt::format("\nconst struct {0}_tensor {0}_{1}[] = {{\n", prefix, role);
  for (size_t i = 0; i < ports.size(); ++i) {
    const TensorType& type = ports[i].type;
    const Quantisation quant =
        type.quant && !type.quant->is_per_axis() ? *type.quant : Quantisation::per_tensor(0, 0);
    source += fmt::format("  {{{}, {}, {:.8e}f, {}, \"{}\", {}, {{{}}}, \"{}\"}},\n",
                          c_string(ports[i].name), type.bytes(), quant.scale(), quant.zero_point(),
                          dtype_name(type.dtype), type.rank(),
                          fmt::join(type.rank() > 0 ? type.shape : Shape{0}, ", "), layouts[i]);
  }
  return source + (ports.empty() ? "  {0, 0, 0, 0, 0, 0, {0}, 0}\n};\n" : "};\n");
}

/// These comments let the header alone tell a reader what to feed.
std::string port_comments(std::string_view role, const std::vector<TensorSpec>& ports,
                          std::span<const std::string> layouts) {
  std::string lines;
  for (size_t i = 0; i < ports.size(); ++i) {
    lines += fmt::format("/* {} {}: {}{}{} */\n", role, i, describe(ports[i].type),
                         layouts[i].empty() ? "" : ", ", layouts[i]);
  }
  return lines;
}

void add_test_tensors(std::string& source, const std::string& prefix, std::string_view role,
                      std::span<const TestStep> steps, std::vector<Tensor> TestStep::* tensors) {
  std::vector<std::string> names;
  for (size_t i = 0; i < (steps[0].*tensors).size(); ++i) {
    Bytes bytes;
    for (const TestStep& step : steps) append_bytes(bytes, (step.*tensors)[i].bytes());
    names.push_back(fmt::format("{}_{}", role, i));
    add_array(source, "\n__attribute__((aligned(16))) static const uint8_t " + names.back(), bytes);
  }
  source += fmt::format("\nconst uint8_t* const {}_test_{}s[] = {{{}}};\n", prefix, role,
                        names.empty() ? "0" : join(names, ", "));
}

}  // namespace

// Octal escapes leave no quote, trigraph, line end or star that could break out.
std::string c_string(std::string_view text) {
  std::string literal = "\"";
  for (const char c : text) {
    const bool is_plain = c >= ' ' && c <= '~' && c != '"' && c != '\\' && c != '?' && c != '*';
    literal += is_plain ? std::string(1, c) : fmt::format("\\{:03o}", static_cast<uint8_t>(c));
  }
  return literal + '"';
}

std::string upper_case(std::string text) {
  for (char& c : text) c = static_cast<char>(std::toupper(c));
  return text;
}

void add_array(std::string& source, std::string_view declaration, ByteSpan bytes) {
  constexpr size_t kPerLine = 16;
  constexpr std::string_view kDigits = "0123456789abcdef";
  source += fmt::format("{}[] = {{{}", declaration, bytes.empty() ? "0" : "");
  for (size_t i = 0; i < bytes.size(); ++i) {
    source += i % kPerLine == 0 ? "\n  0x" : "0x";
    source += {kDigits[bytes[i] >> 4], kDigits[bytes[i] & 15], ','};
  }
  source += "\n};\n";
}

std::string port_macros(const FirmwareSources& sources) {
  using fmt::arg;
  const Graph& board = sources.board;
  return port_comments("Input", input_specs(board), sources.input_layouts) +
         port_comments("Output", output_specs(board), sources.output_layouts) +
         fmt::format(fmt::runtime(kPortMacros), arg("P", upper_case(sources.prefix)),
                     arg("inputs", board.inputs.size()), arg("outputs", board.outputs.size()),
                     arg("has_self_test", sources.self_test.empty() ? 0 : 1),
                     arg("test_steps", sources.self_test.size()));
}

std::string port_declarations(const std::string& prefix) {
  return fmt::format(fmt::runtime(kPortDeclarations), fmt::arg("P", upper_case(prefix)),
                     fmt::arg("p", prefix), fmt::arg("most_axes", kMaxRank));
}

std::string port_tables(const FirmwareSources& sources) {
  return tensor_table(sources.prefix, "inputs", input_specs(sources.board), sources.input_layouts) +
         tensor_table(sources.prefix, "outputs", output_specs(sources.board),
                      sources.output_layouts);
}

std::string test_data(const FirmwareSources& sources) {
  std::string source;
  if (sources.self_test.empty()) return source;
  add_test_tensors(source, sources.prefix, "input", sources.self_test, &TestStep::inputs);
  add_test_tensors(source, sources.prefix, "output", sources.self_test, &TestStep::outputs);
  return source;
}

int64_t count_float_arithmetic(const Graph& board) {
  int64_t count = 0;
  for_each_graph(board, [&](const Graph& graph) {
    count += std::ranges::count_if(graph.nodes, [&](const Node& node) {
      return !node.outputs.empty() && is_float(graph.type(node.outputs[0]).dtype) &&
             !node.traits().selects_stored_numbers && !node.traits().converts &&
             !node.as<ops::Scratch>() && !node.as<ops::ReadState>() && subgraphs(*node.op).empty();
    });
  });
  return count;
}

OutputFile text_file(std::string name, std::string_view text) {
  return {std::move(name), {text.begin(), text.end()}};
}

OutputFile sealed_file(std::string name, std::string_view source) {
  return text_file(std::move(name), sealed(source));
}

bool is_edited(std::string_view source) {
  const size_t seal = source.rfind(kSealStart);
  return seal != source.npos && sealed(source.substr(0, seal)) != source;
}

}  // namespace tg::c
