#include "deploy/probe/sources.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/scanner.hpp"
#include "compiler/memory/memory_use.hpp"
#include "deploy/c_text.hpp"
#include "deploy/probe/checkpoints.hpp"
#include "deploy/probe/log_format.hpp"
#include "graph/ops/delegate.hpp"
#include "npu/instruction_set.hpp"

namespace tg::probe {
namespace {

constexpr const char* kProbeHeader = R"(/* Written by `tensorglass compile`. */
#ifndef {P}_PROBE_H
#define {P}_PROBE_H

#include "model.h"

/* The probe's arena is the model's, with room behind it from which the NPU reads commands. */
#define {P}_PROBE_ARENA_BYTES ({P}_ARENA_BYTES + {room_bytes})

#ifdef __cplusplus
extern "C" {{
#endif

/* Runs the self-test, and gives its status. It prints the PMU's counts for the model and for each
   layer, and the first wrong layer if the test fails. Save all that it prints for `tensorglass
   profile --observed` and `tensorglass fit`.

   Call it after ethosu_init(), while nothing else uses the NPU. `print` gets parts of lines.
   `cpu_cycles` reads a counter of the CPU's cycles that wraps at 32 bits, such as DWT->CYCCNT, and
   that runs while the CPU sleeps. If it is null, only the NPU is timed. */
int {p}_probe(void* arena, void (*print)(const char* text), uint32_t (*cpu_cycles)(void));

#ifdef __cplusplus
}}
#endif

#endif
)";

constexpr const char* kProbeSource =
    R"(/* Written by `tensorglass compile`. The checksums are simulated. */
#include "model_probe.h"

#include "tg_probe.h"

/* These three are in model.c. */
extern const uint32_t {p}_probe_anchors[];
extern const struct tg_npu_call {p}_probe_calls[];
int {p}_probe_step(uint8_t* arena, uint32_t step);

static const struct tg_probe_map maps[] = {{
{maps}}};

static const struct tg_probe_stretch stretches[] = {{
{stretches}}};

static const struct tg_probe_step steps[] = {{
{steps}}};

static const struct tg_probe_event events[] = {{
{events}}};

#ifndef {P}_COMMAND_ATTRIBUTES
#define {P}_COMMAND_ATTRIBUTES
#endif
TG_NPU_DATA {P}_COMMAND_ATTRIBUTES static const uint8_t fetch_commands[] = {{{fetch}}};

static const struct tg_npu_call fetch = {{.commands = fetch_commands,
                                         .command_bytes = sizeof fetch_commands,
                                         .tensor_bytes = {P}_FAST_MEMORY_BYTES,
                                         .fast_memory_bytes = {P}_FAST_MEMORY_BYTES}};

static void prepare(void* arena) {{
  {p}_reset(arena);
  for (int i = 0; i < {P}_INPUT_COUNT; ++i)
    memcpy({p}_input(arena, i), {p}_test_inputs[i], {p}_inputs[i].bytes);
}}

int {p}_probe(void* arena, void (*print)(const char* text), uint32_t (*cpu_cycles)(void)) {{
  static const struct tg_probe_model probed = {{
      "begin {format} {fingerprint:#010x}", {p}_self_test, prepare, {p}_run, {p}_probe_step,
      {p}_probe_anchors, maps, stretches, steps, events, sizeof steps / sizeof steps[0],
      sizeof events / sizeof events[0], {tensor_bytes}, {room_bytes}, &fetch}};
  if ((uintptr_t)arena % {P}_ARENA_ALIGNMENT != 0) return {P}_MISALIGNED_ARENA;
  const int status = tg_probe_run(&probed, arena, print, cpu_cycles);
  {p}_reset(arena);
  return status;
}}
)";

constexpr const char* kHooks = R"(
/* The rest is for model_probe.c. */

const uint32_t {p}_probe_anchors[] = {{{anchors}}};

const struct tg_npu_call {p}_probe_calls[] = {{
{calls}}};

int {p}_probe_step(uint8_t* arena, uint32_t step);
int {p}_probe_step(uint8_t* arena, uint32_t step) {{
  uint8_t* state = arena + {P}_SHARED_BYTES;
  switch (step) {{
{cases}    default: break;
  }}
  return {P}_OK;
}}
)";

/// A layer's name as the log has it: in quotes, and in ASCII, which any terminal keeps.
std::string logged_name(std::string_view name) {
  std::string ascii;
  for (const char c : string_literal(name))
    ascii += c & 0x80 ? fmt::format("\\x{:02x}", static_cast<uint8_t>(c)) : std::string(1, c);
  return c::c_string(ascii);
}

bool may_round_otherwise(const Graph& graph, const Node& node) {
  const auto is_real = [&](ValueId id) { return is_float(graph.type(id).dtype); };
  return std::ranges::any_of(node.outputs, is_real) ||
         std::ranges::any_of(subgraphs(*node.op), [](const auto& inner) {
           return c::count_float_arithmetic(*inner) > 0;
         });
}

/// The events that fit the monitor's counters, the most telling first.
std::string event_rows(const RegisterMap& map) {
  using enum Counted;
  std::string rows;
  uint32_t count = 0;
  for (const Counted what :
       {Active, Port0ReadBeats, Port0WriteBeats, Port1ReadBeats, Port1WriteBeats}) {
    if (count++ == map.event_counters) break;
    rows += fmt::format("    {{\"{0}\", ETHOSU_PMU_{0}}},\n",
                        std::ranges::find(map.events, what, &PmuEvent::what)->name);
  }
  return rows;
}

/// The rows of the tables in the texts above.
class Tables {
 public:
  Tables(const FirmwareSources& sources, const InstructionSet& isa)
      : anchors{"TENSORS", c::upper_case(sources.prefix) + "_ARENA_BYTES"},
        sources_(sources),
        isa_(isa),
        points_(find_checkpoints(sources.board, sources.target, sources.self_test[0].inputs)) {}

  std::vector<std::string> anchors;
  std::string maps, stretches, steps, calls, cases;
  int64_t longest_stream = 0;

  void add(const c::Step& step) {
    const Node& node = sources_.board.nodes[step.node];
    // After a layer whose last bits depend on the board, a difference proves nothing.
    is_exact_ &= step.is_exact && !may_round_otherwise(sources_.board, node);
    cases += fmt::format("    case {}: {} break;\n", step_count_++, step.statement);
    if (!node.as<ops::Delegate>()) {
      steps += fmt::format("    {{{}, {}, NULL, 0, 0, 0}},\n", logged_name(node.layer()),
                           output_check(step, node));
      return;
    }
    const ByteSpan stream = *sources_.board.values[node.inputs[ops::Delegate::kProgram]].data;
    const std::vector<Checkpoint>& points = points_.calls.at(step.node);
    longest_stream = std::max(longest_stream, std::ssize(stream));
    steps += fmt::format("    {{{}, {}, &{}_probe_calls[{}], {}, {}, {}}},\n",
                         logged_name(fmt::format("NPU call {}", call_count_ + 1)),
                         output_check(step, node), sources_.prefix, call_count_,
                         (isa_.payload_of(stream).commands.data() - stream.data()) / 4,
                         stretch_count_, points.size());
    calls += fmt::format("    {},\n", step.npu_call);
    ++call_count_;
    for (const Checkpoint& point : points) add_stretch(point);
  }

  /// C has no empty arrays, so a table without rows gets a filler.
  void finish() {
    if (maps.empty()) add_map(0, {});
    if (calls.empty()) calls = "    {.commands = NULL},\n", stretches = "    {.layer = NULL},\n";
  }

 private:
  void add_map(size_t anchor, const FeatureMap& map) {
    const int64_t width = byte_width(map.type);
    const int64_t pixel = map.shape.channels * width;
    maps += fmt::format("    {{{}, {{{}}}, {}, {{{}, {}}}, {}, {}, {}, {}, {}, {}, {}}},\n", anchor,
                        fmt::join(map.base, ", "), map.left_width, map.left_top_height,
                        map.right_top_height, map.shape.height, map.shape.width, pixel,
                        map.layout == Layout::Linear ? pixel : kBrickChannels * width, map.stride_y,
                        map.stride_x, map.stride_brick);
    ++map_count_;
  }

  /// The check of the maps that have been added since there were `first`.
  std::string check_since(int64_t first, uint32_t sum) const {
    return fmt::format("{{{}, {}, {:#x}U}}", first, map_count_ - first, sum);
  }

  void add_stretch(const Checkpoint& point) {
    const int64_t first = map_count_;
    if (is_exact_) {
      for (const FeatureMap& map : point.results)
        add_map(map.region == region::kArena ? 0 : 1, map);
    }
    stretches +=
        fmt::format("    {{{}, {}, {}, {}}},\n", logged_name(point.layer), point.instructions,
                    point.command_bytes / 4, check_since(first, point.checksum));
    ++stretch_count_;
  }

  /// A step is checked by its first output.
  std::string output_check(const c::Step& step, const Node& node) {
    const int64_t first = map_count_;
    if (!is_exact_ || step.output.empty() || !points_.values.contains(node.outputs[0]))
      return check_since(first, 0);
    add_map(anchors.size(), {.shape = {1, 1, sources_.board.type(node.outputs[0]).bytes()},
                             .left_width = 1,
                             .left_top_height = 1});
    anchors.push_back(step.output);
    return check_since(first, points_.values.at(node.outputs[0]));
  }

  const FirmwareSources& sources_;
  const InstructionSet& isa_;
  const Checkpoints points_;
  bool is_exact_ = true;
  int64_t map_count_ = 0;
  int64_t stretch_count_ = 0;
  int64_t step_count_ = 0;
  int64_t call_count_ = 0;
};

/// The stream that copies the fast scratch to the start of the arena's region.
Bytes fetch_stream(const InstructionSet& isa, int64_t bytes) {
  if (bytes == 0) return {0};
  Program program;
  program.instructions = {{Transfer{{region::kFastScratch, 0, bytes}, {region::kArena, 0, bytes}}},
                          {Wait{Queue::Transfers, 0}}};
  return isa.encode(program);
}

}  // namespace

Sources write_sources(const FirmwareSources& sources, const c::Translation& code) {
  if (!code.calls_npu) bad_input("--probe has no effect here: no layer runs on the NPU");
  if (sources.self_test.empty())
    unsupported("--probe needs the self-test, and this model has none");
  const std::unique_ptr<InstructionSet> isa = make_instruction_set(*sources.target.npu);
  Tables tables(sources, *isa);
  for (const c::Step& step : code.steps) tables.add(step);
  tables.finish();
  const int64_t fast_bytes = compiler::memory_use(sources.board, sources.target).fast_scratch;
  const int64_t room_bytes =
      round_up(std::max(tables.longest_stream, fast_bytes), c::kCacheLineBytes);
  const auto filled = [&](const char* text) {
    using fmt::arg;
    return fmt::format(
        fmt::runtime(text), arg("p", sources.prefix), arg("P", c::upper_case(sources.prefix)),
        arg("room_bytes", room_bytes), arg("tensor_bytes", code.tensor_bytes),
        arg("maps", tables.maps), arg("stretches", tables.stretches), arg("steps", tables.steps),
        arg("calls", tables.calls), arg("cases", tables.cases),
        arg("anchors", join(tables.anchors, ", ")), arg("events", event_rows(isa->register_map())),
        arg("fetch", fmt::format("{}", fmt::join(fetch_stream(*isa, fast_bytes), ", "))),
        arg("format", kLogFormat), arg("fingerprint", fingerprint(sources.board)));
  };
  return {filled(kHooks),
          {c::sealed_file("model_probe.h", filled(kProbeHeader)),
           c::sealed_file("model_probe.c", filled(kProbeSource))}};
}

}  // namespace tg::probe
