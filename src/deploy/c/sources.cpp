#include "deploy/c/sources.hpp"

#include <fmt/args.h>

#include <algorithm>

#include "base/text.hpp"
#include "compiler/memory/memory_use.hpp"
#include "deploy/c_text.hpp"
#include "deploy/probe/sources.hpp"

namespace tg::c {
namespace {

/// The files of firmware/, by name.
const std::map<std::string_view, std::string_view> kKernelFiles = {
#include "kernel_files.inc"
};

/// No kernel recurses or has an array of varying size, so one bound holds for all layers. It has
/// room for the C library's functions. Each branch or loop around a layer adds a frame.
constexpr int64_t kLayerStackBytes = 1280;
constexpr int64_t kNestingStackBytes = 128;

constexpr const char* kModelHeader =
    R"(/* Written by `tensorglass compile`, as C99 with no interpreter.

   Call {p}_reset() once. For each inference, fill all inputs, call {p}_run(), and read the
   outputs. They share the arena, so a run destroys the inputs, and new inputs the outputs. */
#ifndef {P}_H
#define {P}_H

#include <stddef.h>
#include <stdint.h>

#define {P}_TARGET {target}

/* The arena is all the RAM that the model takes, beside the stack. Its start and its size are
   whole lines of the data cache. */
#define {P}_ARENA_ALIGNMENT {alignment}
#define {P}_ARENA_BYTES {arena_bytes}
/* This bounds the stack on a 32-bit Arm core, in an optimised build, without the NPU's driver. */
#define {P}_STACK_BYTES {stack_bytes}

/* Models that run in turn can share one arena of the largest {P}_SHARED_BYTES. Each then keeps
   its state apart, aligned like the arena, and is called through the _shared functions. */
#define {P}_SHARED_BYTES {shared_bytes}
#define {P}_STATE_BYTES {state_bytes}

/* If this is 1, model.c calls Arm's Ethos-U driver, and the firmware must call ethosu_init() first. */
#define {P}_USES_NPU {uses_npu}
/* Unless this is 0, give ethosu_init() as much fast memory, apart from the arena. */
#define {P}_FAST_MEMORY_BYTES {fast_memory_bytes}

/* To choose the linker section of some constants, define one of these macros when model.c is built:
     {P}_CPU_DATA_ATTRIBUTES   for the weights and tables of layers on the CPU
     {P}_COMMAND_ATTRIBUTES    for the NPU's commands
     {P}_DATA_ATTRIBUTES       for the NPU's weights
     {P}_FAST_DATA_ATTRIBUTES  for the NPU's weights in the target's faster memory. Unless their
         size is 0, build the driver with NPU_REGIONCFG_3 set for that memory's port. */
#define {P}_FAST_DATA_BYTES {fast_data_bytes}

/* How many layers compute in floats, whose last bits depend on the compiler and its library. */
#define {P}_INEXACT_OPERATORS {inexact}

{ports}
/* What the functions return. After a failed run, the state is undefined until a reset. */
#define {P}_OK 0
#define {P}_MISALIGNED_ARENA 1
#define {P}_NPU_FAILED 2
#define {P}_BAD_INDEX 3
#define {P}_DIVISION_BY_ZERO 4
#define {P}_TOO_MANY_ITERATIONS 5
#define {P}_WRONG_RESULT 6
#define {P}_NO_SELF_TEST 7

#ifdef __cplusplus
extern "C" {{
#endif

{declarations}/* Gives the state its first contents. Call it again whenever anything else has used the arena. */
void {p}_reset(void* arena);
/* These two give null for an index that the model does not have. */
void* {p}_input(void* arena, int index);
void* {p}_output(void* arena, int index);
int {p}_run(void* arena);

/* `state` may be null if its size is 0. */
void {p}_reset_shared(void* state);
int {p}_run_shared(void* arena, void* state);

/* In model_self_test.c. It resets the model before and after. */
int {p}_self_test(void* arena);

/* In model_reals.c, which is optional. Each takes all elements of a tensor as real numbers, in the
   order of its shape above, and quantises or dequantises them. */
void {p}_set_input(void* arena, int index, const float* reals);
void {p}_get_output(void* arena, int index, float* reals);
/* Gives the position of an output's first largest element, such as a classifier's class. */
size_t {p}_largest_output(void* arena, int index);

#ifdef __cplusplus
}}
#endif

#endif
)";

constexpr const char* kModelSource = R"(/* Written by `tensorglass compile`. */
#include "model.h"

{unit}
static int run(uint8_t* arena, uint8_t* state) {{
  (void)arena, (void)state;
{run}  return {P}_OK;
}}

static void reset(uint8_t* state) {{
  (void)state;
{reset}}}
{tables}
void* {p}_input(void* arena, int index) {{
  static const uint32_t offsets[] = {{{inputs}}};
  return index >= 0 && index < {P}_INPUT_COUNT ? (uint8_t*)arena + offsets[index] : NULL;
}}

void* {p}_output(void* arena, int index) {{
  static const uint32_t offsets[] = {{{outputs}}};
  return index >= 0 && index < {P}_OUTPUT_COUNT ? (uint8_t*)arena + offsets[index] : NULL;
}}

void {p}_reset(void* memory) {{
  uint8_t* arena = (uint8_t*)memory;
  reset(arena + {P}_SHARED_BYTES);
{reset_npu}{hand_over}}}

int {p}_run(void* memory) {{
  uint8_t* arena = (uint8_t*)memory;
  if ((uintptr_t)arena % {P}_ARENA_ALIGNMENT != 0) return {P}_MISALIGNED_ARENA;
  const int status = run(arena, arena + {P}_SHARED_BYTES);
{hand_over_on_failure}  return status;
}}

void {p}_reset_shared(void* memory) {{
  uint8_t* state = (uint8_t*)memory;
  reset(state);
{reset_kept}}}

int {p}_run_shared(void* memory, void* own) {{
  uint8_t* arena = (uint8_t*)memory;
  uint8_t* state = (uint8_t*)own;
  if (((uintptr_t)arena | (uintptr_t)state) % {P}_ARENA_ALIGNMENT != 0) return {P}_MISALIGNED_ARENA;
{restore}{hand_over}  const int status = run(arena, state);
{keep}  return status;
}}
{probe_hooks})";

constexpr const char* kSelfTestSource =
    R"(/* Written by `tensorglass compile`. The outputs are simulated. */
#include "model.h"

#include "tg_ports.h"
{test_data}
int {p}_self_test(void* arena) {{
#if {P}_HAS_SELF_TEST
  static const enum tg_type types[] = {{{output_types}}};
  int status = {P}_OK;
  {p}_reset(arena);
  for (size_t step = 0; step < {P}_TEST_STEPS && status == {P}_OK; ++step) {{
    for (int i = 0; i < {P}_INPUT_COUNT; ++i) {{
      const size_t bytes = {p}_inputs[i].bytes;
      memcpy({p}_input(arena, i), {p}_test_inputs[i] + step * bytes, bytes);
    }}
    status = {p}_run(arena);
    for (int i = 0; i < {P}_OUTPUT_COUNT && status == {P}_OK; ++i) {{
      const size_t bytes = {p}_outputs[i].bytes;
      if (!tg_matches(types[i], {p}_output(arena, i), {p}_test_outputs[i] + step * bytes, bytes,
                      {P}_INEXACT_OPERATORS == 0))
        status = {P}_WRONG_RESULT;
    }}
  }}
  {p}_reset(arena);
  return status;
#else
  (void)arena;
  return {P}_NO_SELF_TEST;
#endif
}}
)";

constexpr const char* kRealsSource = R"(/* Written by `tensorglass compile`. */
#include "model.h"

#include "tg_ports.h"

static const enum tg_type kInputTypes[] = {{{input_types}}};
static const enum tg_type kOutputTypes[] = {{{output_types}}};

void {p}_set_input(void* arena, int index, const float* reals) {{
  void* data = {p}_input(arena, index);
  if (!data) return;
  const struct {p}_tensor* tensor = &{p}_inputs[index];
  const enum tg_type type = kInputTypes[index];
  for (size_t i = 0; i < tensor->bytes / tg_element_bytes(type); ++i) {{
    const float number = tensor->scale == 0 ? reals[i]
                                            : tg_nearest(reals[i] / tensor->scale, {ties}) +
                                                  (float)tensor->zero_point;
    tg_set_number(type, data, i, number);
  }}
}}

void {p}_get_output(void* arena, int index, float* reals) {{
  const void* data = {p}_output(arena, index);
  if (!data) return;
  const struct {p}_tensor* tensor = &{p}_outputs[index];
  const enum tg_type type = kOutputTypes[index];
  for (size_t i = 0; i < tensor->bytes / tg_element_bytes(type); ++i) {{
    const float number = tg_number_at(type, data, i);
    reals[i] = tensor->scale == 0 ? number : tensor->scale * (number - (float)tensor->zero_point);
  }}
}}

size_t {p}_largest_output(void* arena, int index) {{
  const void* data = {p}_output(arena, index);
  size_t best = 0;
  if (!data) return best;
  const enum tg_type type = kOutputTypes[index];
  for (size_t i = 1; i < {p}_outputs[index].bytes / tg_element_bytes(type); ++i) {{
    if (tg_number_at(type, data, i) > tg_number_at(type, data, best)) best = i;
  }}
  return best;
}}
)";

/// C has no empty lists.
std::string list_of(std::span<const std::string> items) {
  return items.empty() ? "0" : join(items, ", ");
}

std::string types_of(const Graph& board, std::span<const ValueId> ports) {
  std::vector<std::string> names;
  for (const ValueId id : ports) names.push_back(Literal(board.type(id).dtype).text);
  return names.empty() ? "TG_BOOL" : list_of(names);
}

/// The values of the fields in the texts above.
class Blanks {
 public:
  template <class T>
  void set(const char* name, const T& value) {
    store_.push_back(fmt::arg(name, value));
  }
  OutputFile file(std::string name, const char* text) const {
    return sealed_file(std::move(name), fmt::vformat(text, store_));
  }

 private:
  fmt::dynamic_format_arg_store<fmt::format_context> store_;
};

/// In a shared arena, the NPU's state is copied in and out. Its home follows the CPU's state.
void set_state(Blanks& blanks, const Translation& code) {
  std::string reset_npu;
  std::string reset_kept;
  std::string restore;
  std::string keep;
  int64_t end = code.unit.state_bytes();
  for (const auto& [offset, bytes, fill] : code.npu_states) {
    const std::string in_use = fmt::format("arena + TENSORS + {}", offset);
    const std::string kept = fmt::format("state + {}", std::exchange(end, end + bytes));
    reset_npu += fmt::format("  memset({}, {}, {});\n", in_use, fill, bytes);
    reset_kept += fmt::format("  memset({}, {}, {});\n", kept, fill, bytes);
    restore += fmt::format("  memcpy({}, {}, {});\n", in_use, kept, bytes);
    keep += fmt::format("  memcpy({}, {}, {});\n", kept, in_use, bytes);
  }
  blanks.set("reset_npu", reset_npu);
  blanks.set("reset_kept", reset_kept);
  blanks.set("restore", restore);
  blanks.set("keep", keep);
  blanks.set("state_bytes", round_up(end, kCacheLineBytes));
  const std::string whole = fmt::format("tg_hand_over(arena + TENSORS, {});\n", code.tensor_bytes);
  blanks.set("hand_over", code.calls_npu ? "  " + whole : "");
  blanks.set("hand_over_on_failure", code.calls_npu ? "  if (status != 0) " + whole : "");
}

void set_memory(Blanks& blanks, const FirmwareSources& sources, const Translation& code) {
  const int64_t shared = code.unit.work_bytes() + code.tensor_bytes;
  const TensorBytes* fast_data = compiler::fast_constants_in(sources.board);
  blanks.set("alignment", kCacheLineBytes);
  blanks.set("shared_bytes", shared);
  blanks.set("arena_bytes", std::max(shared + code.unit.state_bytes(), kCacheLineBytes));
  blanks.set("stack_bytes", kLayerStackBytes + code.nesting * kNestingStackBytes);
  blanks.set("uses_npu", code.calls_npu ? 1 : 0);
  blanks.set("fast_memory_bytes",
             code.calls_npu ? compiler::memory_use(sources.board, sources.target).fast_scratch : 0);
  blanks.set("fast_data_bytes", fast_data ? fast_data->size() : 0);
}

/// Adds the kernels' files that `files` include, directly or through others.
void add_included(std::vector<OutputFile>& files) {
  for (size_t i = 0; i < files.size(); ++i) {
    // Includes come before the first function or array.
    const std::string_view text = as_text(files[i].contents);
    const std::string start(text.substr(0, text.find('{')));
    for (const auto& [name, contents] : kKernelFiles) {
      if (start.find(fmt::format("#include \"{}\"", name)) == std::string::npos ||
          std::ranges::count(files, name, &OutputFile::path) > 0)
        continue;
      files.push_back(sealed_file(
          std::string(name), fmt::format("/* Written by `tensorglass compile`. */\n{}", contents)));
    }
  }
}

}  // namespace

std::vector<OutputFile> source_files(const FirmwareSources& sources, const Translation& code) {
  const Graph& board = sources.board;
  Blanks blanks;
  blanks.set("p", sources.prefix);
  blanks.set("P", upper_case(sources.prefix));
  blanks.set("target", c_string(sources.target.name));
  blanks.set("inexact", count_float_arithmetic(board) + code.inexact_layers);
  blanks.set("ports", port_macros(sources));
  blanks.set("declarations", port_declarations(sources.prefix));
  blanks.set("tables", port_tables(sources));
  blanks.set("test_data", test_data(sources));
  blanks.set("unit", code.unit.text());
  blanks.set("run", code.run);
  blanks.set("reset", code.reset);
  blanks.set("inputs", list_of(code.inputs));
  blanks.set("outputs", list_of(code.outputs));
  blanks.set("input_types", types_of(board, board.inputs));
  blanks.set("output_types", types_of(board, board.outputs));
  blanks.set("ties", sources.rounds_ties_to_even ? "TG_TIES_TO_EVEN" : "TG_TIES_AWAY");
  set_state(blanks, code);
  set_memory(blanks, sources, code);
  const probe::Sources probing =
      sources.has_probe ? probe::write_sources(sources, code) : probe::Sources();
  blanks.set("probe_hooks", probing.hooks);
  std::vector files{blanks.file("model.h", kModelHeader), blanks.file("model.c", kModelSource),
                    blanks.file("model_self_test.c", kSelfTestSource),
                    blanks.file("model_reals.c", kRealsSource)};
  files.insert(files.end(), probing.files.begin(), probing.files.end());
  add_included(files);
  std::ranges::move(project_files(sources.prefix, files, code.calls_npu),
                    std::back_inserter(files));
  return files;
}

}  // namespace tg::c
