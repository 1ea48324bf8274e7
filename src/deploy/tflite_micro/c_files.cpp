#include "deploy/tflite_micro/c_files.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.hpp"
#include "compiler/memory/memory_use.hpp"
#include "data/samples/samples.hpp"
#include "deploy/tflite_micro/micro.hpp"
#include "deploy/tflite_micro/micro_memory.hpp"
#include "graph/nested.hpp"
#include "graph/ops/scratch.hpp"
#include "npu/program/feature_map.hpp"
#include "runtime/sections.hpp"

namespace tg::tflite {
namespace {

constexpr const char* kHeader =
    R"(/* Written by `tensorglass compile`, for TFLite Micro with Arm's Ethos-U driver. */
#ifndef {P}_H
#define {P}_H

#include <stddef.h>
#include <stdint.h>

#define {P}_TARGET {target}
#define {P}_DATA_BYTES {data_bytes}

/* The tensor arena. Its start and its size are whole lines of the data cache. The interpreter's
   share is estimated from above, with CMSIS-NN's scratch memory; arena_used_bytes() gives the
   exact total. */
#define {P}_ARENA_ALIGNMENT {alignment}
#define {P}_TENSOR_BYTES {arena}
#define {P}_INTERPRETER_BYTES {interpreter}
#define {P}_ARENA_BYTES ({P}_TENSOR_BYTES + {P}_INTERPRETER_BYTES)

/* Unless this is 0, give ethosu_init() as much fast memory, apart from the arena. Without it the
   driver refuses the model, for a base address that is not aligned. */
#define {P}_FAST_MEMORY_BYTES {fast_scratch}

{fast_data}/* Unless this is 0, the NPU keeps state among the tensors, which no other interpreter may then
   share. The interpreter's Reset() clears it. */
#define {P}_STATE_BYTES {state_bytes}

/* Unless this is 0, give the interpreter a tflite::MicroResourceVariables for as many. */
#define {P}_VARIABLE_COUNT {variables}

/* For a tflite::MicroMutableOpResolver<{P}_OPERATOR_COUNT>; true if all were added. */
#define {P}_OPERATOR_COUNT {operator_count}
#define {P}_ADD_OPERATORS(resolver) \
  ({additions})
/* How many of them that leaves for you to add: those that --own-kernel named. */
#define {P}_MISSING_OPERATORS {missing}
/* How many layers compute in floats, whose last bits depend on the compiler and its library. */
#define {P}_INEXACT_OPERATORS {inexact}

{ports}#define {P}_INPUT_COUNT {inputs}
#define {P}_OUTPUT_COUNT {outputs}
#define {P}_HAS_SELF_TEST {has_self_test}
#define {P}_TEST_STEPS {test_steps}

#ifdef __cplusplus
extern "C" {{
#endif

struct {p}_tensor {{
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

extern const uint8_t {p}_data[{P}_DATA_BYTES];
extern const struct {p}_tensor {p}_inputs[];
extern const struct {p}_tensor {p}_outputs[];

#if {P}_HAS_SELF_TEST
/* In model_self_test.c. Given these inputs, the first {P}_TEST_STEPS inferences must give these
   outputs: byte for byte if no operator is inexact. A tensor's steps follow each other. */
extern const uint8_t* const {p}_test_inputs[];
extern const uint8_t* const {p}_test_outputs[];
#endif

#ifdef __cplusplus
}}
#endif

#endif
)";

constexpr const char* kSourceStart = R"(/* Written by `tensorglass compile`. */
#include "model.h"

/* The NPU reads its commands and weights in place. Define this to put them in a section it can reach. */
#ifndef {P}_DATA_ATTRIBUTES
#define {P}_DATA_ATTRIBUTES
#endif

__attribute__((aligned({P}_ARENA_ALIGNMENT))) {P}_DATA_ATTRIBUTES
)";

constexpr const char* kFastDataHeader =
    R"(/* A copy of the weights that the NPU would wait for most. Define {P}_FAST_DATA_ATTRIBUTES to put
   it in the faster memory, and build the driver with NPU_REGIONCFG_3 set for that memory's port.
   model.c defines the driver's ethosu_address_remap(). If the firmware or another model has one,
   define {P}_OWN_REMAP and start that one with address = {p}_remap(address, index). */
#define {P}_FAST_DATA_BYTES {bytes}
#ifdef __cplusplus
extern "C"
#endif
uint64_t {p}_remap(uint64_t address, int index);

)";

constexpr const char* kFastDataStart = R"(
#ifndef {P}_FAST_DATA_ATTRIBUTES
#define {P}_FAST_DATA_ATTRIBUTES
#endif

__attribute__((aligned({P}_ARENA_ALIGNMENT))) {P}_FAST_DATA_ATTRIBUTES
)";

constexpr const char* kRemap = R"(
uint64_t {p}_remap(uint64_t address, int index) {{
  const int is_own = address - (uintptr_t){p}_data < {P}_DATA_BYTES;
  return index == {region} && is_own ? (uintptr_t){p}_fast_data : address;
}}

#ifndef {P}_OWN_REMAP
uint64_t ethosu_address_remap(uint64_t address, int index);
uint64_t ethosu_address_remap(uint64_t address, int index) {{ return {p}_remap(address, index); }}
#endif
)";

/// Octal escapes leave no quote, trigraph or line end that could break out of the literal.
std::string c_string(std::string_view text) {
  std::string literal = "\"";
  for (const char c : text) {
    const bool is_plain = c >= ' ' && c <= '~' && c != '"' && c != '\\' && c != '?';
    literal += is_plain ? std::string(1, c) : fmt::format("\\{:03o}", static_cast<uint8_t>(c));
  }
  return literal + '"';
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

/// Moving, comparing and converting floats gives the same bits everywhere.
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

OutputFile text_file(std::string name, std::string_view text) {
  return {std::move(name), {text.begin(), text.end()}};
}

constexpr std::string_view kSealStart = "/* Hash of the text above: ";

std::string sealed(std::string_view source) {
  return fmt::format("{}{}{} */\n", source, kSealStart, content_hash(as_bytes(source)));
}

}  // namespace

std::vector<OutputFile> firmware_files(const FirmwareSources& sources) {
  using fmt::arg;
  const auto& [prefix, target, board, model, own_kernels, self_test, input_layouts,
               output_layouts] = sources;
  std::string upper = prefix;
  for (char& c : upper) c = static_cast<char>(std::toupper(c));
  const std::vector<MicroOperator> operators = micro_operators(board);
  const std::vector<TensorSpec> inputs = input_specs(board);
  const std::vector<TensorSpec> outputs = output_specs(board);
  std::vector<std::string> additions;
  for (const tflite::MicroOperator& needed : operators) {
    if (std::ranges::count(own_kernels, needed.name) == 0)
      additions.push_back(fmt::format("(resolver).{}() == kTfLiteOk", needed.add_call));
  }
  const compiler::MemoryUse memory = compiler::memory_use(board, target);
  const Bytes* fast_data = target.fast_constants ? compiler::fast_constants_in(board) : nullptr;
  const auto with_fast_data = [&, &lower = prefix](const char* text) {
    return fast_data
               ? fmt::format(fmt::runtime(text), arg("P", upper), arg("p", lower),
                             arg("bytes", fast_data->size()), arg("region", region::kFastConstants))
               : "";
  };
  const std::string header = fmt::format(
      fmt::runtime(kHeader), arg("P", upper), arg("p", prefix),
      arg("target", c_string(target.name)), arg("data_bytes", model.size()),
      arg("arena", memory.arena), arg("interpreter", memory.interpreter_estimate),
      arg("fast_scratch", memory.fast_scratch), arg("fast_data", with_fast_data(kFastDataHeader)),
      arg("operator_count", std::max<size_t>(operators.size(), 1)),
      arg("additions", additions.empty() ? "true" : join(additions, " && \\\n   ")),
      arg("missing", operators.size() - additions.size()),
      arg("inexact", count_float_arithmetic(board)), arg("alignment", tflite::kArenaAlignment),
      arg("variables", tflite::count_variables(board)), arg("most_axes", kMaxRank),
      arg("ports", port_comments("Input", inputs, input_layouts) +
                       port_comments("Output", outputs, output_layouts)),
      arg("inputs", inputs.size()), arg("outputs", outputs.size()),
      arg("has_self_test", self_test.empty() ? 0 : 1), arg("test_steps", self_test.size()),
      arg("state_bytes", memory.state));

  std::string source = fmt::format(fmt::runtime(kSourceStart), arg("P", upper));
  add_array(source, fmt::format("const uint8_t {}_data", prefix), model);
  if (fast_data) {
    source += with_fast_data(kFastDataStart);
    add_array(source, fmt::format("static const uint8_t {}_fast_data", prefix), *fast_data);
    source += with_fast_data(kRemap);
  }
  source += tensor_table(prefix, "inputs", inputs, input_layouts) +
            tensor_table(prefix, "outputs", outputs, output_layouts);

  // It is written even if empty, so that the firmware's list of sources is always the same.
  std::string test =
      "/* Written by `tensorglass compile`. The outputs are simulated. */\n#include \"model.h\"\n";
  if (!self_test.empty()) {
    add_test_tensors(test, prefix, "input", self_test, &TestStep::inputs);
    add_test_tensors(test, prefix, "output", self_test, &TestStep::outputs);
  }
  return {text_file("model.h", sealed(header)), text_file("model.c", sealed(source)),
          text_file("model_self_test.c", sealed(test))};
}

bool is_edited(std::string_view source) {
  const size_t seal = source.rfind(kSealStart);
  return seal != source.npos && sealed(source.substr(0, seal)) != source;
}

}  // namespace tg::tflite
