#include "report/firmware.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.hpp"

namespace tg::report {
namespace {

constexpr const char* kHeader =
    R"(/* Written by `tensorglass compile`, for TFLite Micro with Arm's Ethos-U driver. */
#ifndef {P}_H
#define {P}_H

#include <stddef.h>
#include <stdint.h>

#define {P}_TARGET {target}
#define {P}_DATA_BYTES {data_bytes}

/* The tensor arena, aligned to 16 bytes. The interpreter's share is an estimate: once it runs,
   arena_used_bytes() gives the exact total. */
#define {P}_TENSOR_BYTES {arena}
#define {P}_INTERPRETER_BYTES {interpreter}
#define {P}_ARENA_BYTES ({P}_TENSOR_BYTES + {P}_INTERPRETER_BYTES)

/* Unless this is 0, give ethosu_init() as much fast memory, apart from the arena. */
#define {P}_FAST_MEMORY_BYTES {fast_scratch}

/* For a tflite::MicroMutableOpResolver<{P}_OPERATOR_COUNT>; true if all were added. */
#define {P}_OPERATOR_COUNT {operator_count}
#define {P}_ADD_OPERATORS(resolver) \
  ({additions})
/* How many operators TFLite Micro cannot run as they are; report.json names them. */
#define {P}_MISSING_OPERATORS {missing}
/* How many it computes slightly differently from the simulation; report.json names them. */
#define {P}_INEXACT_OPERATORS {inexact}

#define {P}_INPUT_COUNT {inputs}
#define {P}_OUTPUT_COUNT {outputs}
#define {P}_HAS_SELF_TEST {has_self_test}

#ifdef __cplusplus
extern "C" {{
#endif

/* real = scale * (stored - zero_point); the scale is 0 where there is none. */
struct {p}_tensor {{
  const char* name;
  size_t bytes;
  float scale;
  int32_t zero_point;
}};

extern const uint8_t {p}_data[{P}_DATA_BYTES];
extern const struct {p}_tensor {p}_inputs[];
extern const struct {p}_tensor {p}_outputs[];

#if {P}_HAS_SELF_TEST
/* In model_self_test.c. Given these inputs, and without inexact operators, integer outputs must be
   these, byte for byte. */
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

__attribute__((aligned(16))) {P}_DATA_ATTRIBUTES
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
                         const std::vector<Port>& ports) {
  std::string source = fmt::format("\nconst struct {0}_tensor {0}_{1}[] = {{\n", prefix, role);
  for (const auto& [name, type, required] : ports) {
    const Quantisation quant =
        type.quant && !type.quant->is_per_axis() ? *type.quant : Quantisation::per_tensor(0, 0);
    source += fmt::format("  {{{}, {}, {:.8e}f, {}}}, /* {} */\n", c_string(name), type.bytes(),
                          quant.scale(), quant.zero_point(), describe(type));
  }
  return source + (ports.empty() ? "  {0, 0, 0, 0}\n};\n" : "};\n");
}

void add_test_tensors(std::string& source, const std::string& prefix, std::string_view role,
                      const std::vector<Tensor>& tensors) {
  std::vector<std::string> names;
  for (const Tensor& tensor : tensors) {
    names.push_back(fmt::format("{}_{}", role, names.size()));
    add_array(source, "\n__attribute__((aligned(16))) static const uint8_t " + names.back(),
              tensor.bytes());
  }
  source += fmt::format("\nconst uint8_t* const {}_test_{}s[] = {{{}}};\n", prefix, role,
                        names.empty() ? "0" : join(names, ", "));
}

OutputFile text_file(std::string name, std::string_view text) {
  return {std::move(name), {text.begin(), text.end()}};
}

}  // namespace

std::vector<OutputFile> firmware_files(const std::string& prefix, const Summary& summary,
                                       ByteSpan model, const std::optional<SelfTest>& self_test) {
  using fmt::arg;
  std::string upper = prefix;
  for (char& c : upper) c = static_cast<char>(std::toupper(c));
  std::vector<std::string> additions;
  for (const tflite::MicroOperator& needed : summary.micro_operators) {
    if (!needed.add_call.empty())
      additions.push_back(fmt::format("(resolver).{}() == kTfLiteOk", needed.add_call));
  }
  const auto count_with = [&](std::optional<std::string> tflite::MicroOperator::* flaw) {
    return std::ranges::count_if(summary.micro_operators,
                                 [&](const auto& needed) { return (needed.*flaw).has_value(); });
  };
  const MemoryUse& memory = summary.memory.value();
  const std::string header = fmt::format(
      fmt::runtime(kHeader), arg("P", upper), arg("p", prefix),
      arg("target", c_string(summary.target)), arg("data_bytes", model.size()),
      arg("arena", memory.arena), arg("interpreter", memory.interpreter_estimate),
      arg("fast_scratch", memory.fast_scratch),
      arg("operator_count", std::max<size_t>(summary.micro_operators.size(), 1)),
      arg("additions", additions.empty() ? "true" : join(additions, " && \\\n   ")),
      arg("missing", count_with(&tflite::MicroOperator::obstacle)),
      arg("inexact", count_with(&tflite::MicroOperator::deviation)),
      arg("inputs", summary.board_inputs.size()), arg("outputs", summary.board_outputs.size()),
      arg("has_self_test", self_test ? 1 : 0));

  std::string source = fmt::format(fmt::runtime(kSourceStart), arg("P", upper));
  add_array(source, fmt::format("const uint8_t {}_data", prefix), model);
  source += tensor_table(prefix, "inputs", summary.board_inputs) +
            tensor_table(prefix, "outputs", summary.board_outputs);

  // Always written, so that no self-test of an earlier model stays behind.
  std::string test =
      "/* Written by `tensorglass compile`. The outputs are simulated. */\n#include \"model.h\"\n";
  if (self_test) {
    add_test_tensors(test, prefix, "input", self_test->inputs);
    add_test_tensors(test, prefix, "output", self_test->outputs);
  }
  return {text_file("model.h", header), text_file("model.c", source),
          text_file("model_self_test.c", test)};
}

}  // namespace tg::report
