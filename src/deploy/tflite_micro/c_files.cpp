#include "deploy/tflite_micro/c_files.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.hpp"
#include "compiler/memory/memory_use.hpp"
#include "deploy/c_text.hpp"
#include "deploy/tflite_micro/micro.hpp"
#include "deploy/tflite_micro/micro_memory.hpp"
#include "npu/program/feature_map.hpp"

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

{ports}
#ifdef __cplusplus
extern "C" {{
#endif

extern const uint8_t {p}_data[{P}_DATA_BYTES];

{declarations}#ifdef __cplusplus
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

}  // namespace

std::vector<OutputFile> firmware_files(const FirmwareSources& sources) {
  using fmt::arg;
  const std::string& prefix = sources.prefix;
  const Target& target = sources.target;
  const Graph& board = sources.board;
  const std::string upper = c::upper_case(prefix);
  const std::vector<MicroOperator> operators = micro_operators(board);
  std::vector<std::string> additions;
  for (const tflite::MicroOperator& needed : operators) {
    if (std::ranges::count(sources.own_kernels, needed.name) == 0)
      additions.push_back(fmt::format("(resolver).{}() == kTfLiteOk", needed.add_call));
  }
  const compiler::MemoryUse memory = compiler::memory_use(board, target);
  const TensorBytes* fast_data =
      target.fast_constants ? compiler::fast_constants_in(board) : nullptr;
  const auto with_fast_data = [&](const char* text) {
    return fast_data
               ? fmt::format(fmt::runtime(text), arg("P", upper), arg("p", prefix),
                             arg("bytes", fast_data->size()), arg("region", region::kFastConstants))
               : "";
  };
  const std::string header = fmt::format(
      fmt::runtime(kHeader), arg("P", upper), arg("p", prefix),
      arg("target", c::c_string(target.name)), arg("data_bytes", sources.file.size()),
      arg("arena", memory.arena), arg("interpreter", memory.interpreter_estimate),
      arg("fast_scratch", memory.fast_scratch), arg("fast_data", with_fast_data(kFastDataHeader)),
      arg("operator_count", std::max<size_t>(operators.size(), 1)),
      arg("additions", additions.empty() ? "true" : join(additions, " && \\\n   ")),
      arg("missing", operators.size() - additions.size()),
      arg("inexact", c::count_float_arithmetic(board)), arg("alignment", tflite::kArenaAlignment),
      arg("variables", tflite::count_variables(board)), arg("ports", c::port_macros(sources)),
      arg("declarations", c::port_declarations(prefix)), arg("state_bytes", memory.state));

  std::string source = fmt::format(fmt::runtime(kSourceStart), arg("P", upper));
  c::add_array(source, fmt::format("const uint8_t {}_data", prefix), sources.file);
  if (fast_data) {
    source += with_fast_data(kFastDataStart);
    c::add_array(source, fmt::format("static const uint8_t {}_fast_data", prefix), *fast_data);
    source += with_fast_data(kRemap);
  }
  source += c::port_tables(sources);

  // It is written even if empty, so that the firmware's list of sources is always the same.
  const std::string test =
      "/* Written by `tensorglass compile`. The outputs are simulated. */\n#include \"model.h\"\n" +
      c::test_data(sources);
  return {c::sealed_file("model.h", header), c::sealed_file("model.c", source),
          c::sealed_file("model_self_test.c", test)};
}

}  // namespace tg::tflite
