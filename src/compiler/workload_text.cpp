#include "compiler/workload_text.hpp"

#include <cstring>
#include <utility>

#include "base/scanner.hpp"
#include "base/text.hpp"
#include "npu/program/text.hpp"

namespace tg::compiler {
namespace {

constexpr const char* kRoleNames[] = {"internal", "shared",   "weights",
                                      "staging",  "constant", "state"};
constexpr const char* kCutNames[] = {"none", "rows", "columns", "channels"};
constexpr std::string_view kWorkloadHeading = "\nworkload\n";

/// In the order of the line `values`.
std::vector<ValueId> listed_values(const Graph& graph) {
  const std::vector<bool> planned = arena_values(graph);
  std::vector<ValueId> ids = graph.inputs;
  for (const Node& node : graph.nodes)
    ids.insert(ids.end(), node.outputs.begin(), node.outputs.end());
  std::erase_if(ids, [&](ValueId id) { return !planned[id]; });
  return ids;
}

template <class Number>
int64_t add_blob(Blobs& blobs, const std::vector<Number>& numbers) {
  const auto* first = reinterpret_cast<const uint8_t*>(numbers.data());
  return blobs.add(std::make_shared<TensorBytes>(first, first + numbers.size() * sizeof(Number)));
}

std::string task_text(const Task& task, Blobs& blobs) {
  std::string text = "  task";
  if (task.weights) {
    Shape scales;
    for (const Scale& scale : task.weights->scales)
      scales.insert(scales.end(), {scale.multiplier, scale.shift});
    text += " weights=" +
            list_text(Shape{add_blob(blobs, task.weights->values),
                            add_blob(blobs, task.weights->bias), add_blob(blobs, scales)});
  }
  for (const auto& [name, id] :
       {std::pair("table", task.table), {"encoded", task.encoded}, {"staging", task.staging}}) {
    if (id) text += fmt::format(" {}=%{}", name, *id);
  }
  if (task.image != Image{})
    text += " image=" + list_text(Shape{task.image.index, task.image.count});
  if (task.split != Split::Auto)
    text += fmt::format(" split={}", kSplitNames[static_cast<int>(task.split)]);
  if (task.cut != Cut::None) text += fmt::format(" cut={}", kCutNames[static_cast<int>(task.cut)]);
  if (task.weight_reads > 0) text += fmt::format(" weight_reads={}", task.weight_reads);
  if (task.cycles > 0)
    text += fmt::format(" cycles={} sram_cycles={}", task.cycles, task.sram_cycles);
  return text + ": " + tg::to_text(task.instruction) + "\n";
}

class WorkloadParser {
 public:
  WorkloadParser(Workload& workload, const FindBlob& find_blob)
      : workload_(workload), find_blob_(find_blob) {}

  void statement(Scanner& scanner) {
    if (scanner.accept("buffer")) return buffer(scanner);
    if (scanner.accept("values")) return values(scanner);
    if (scanner.accept("step")) {
      const int64_t index = scanner.integer();
      if (index < 0 || index >= std::ssize(workload_.steps))
        bad_input("there is no node {}", index);
      step_ = &workload_.steps[index];
      if (has(scanner, "core")) step_->core = static_cast<int>(scanner.integer());
      return;
    }
    if (!step_) scanner.fail("'step'");
    if (scanner.accept("layer")) return step_->program.layers.push_back(scanner.string());
    if (step_->program.layers.empty()) scanner.fail("'layer'");
    scanner.expect("task");
    task(scanner);
  }

 private:
  static bool has(Scanner& scanner, std::string_view key) {
    if (!scanner.accept(key)) return false;
    scanner.expect("=");
    return true;
  }

  static size_t one_of(Scanner& scanner, std::span<const char* const> names) {
    return index_of_word("a word", scanner.word(), {names.begin(), names.end()});
  }

  static Shape integers(Scanner& scanner, size_t count) {
    Shape numbers = scanner.integers();
    if (numbers.size() != count) bad_input("{} is not {} numbers", list_text(numbers), count);
    return numbers;
  }

  template <class Number>
  std::vector<Number> blob(int64_t number) const {
    const std::shared_ptr<TensorBytes> bytes = find_blob_ ? find_blob_(number) : nullptr;
    if (!bytes) bad_input("there is no blob {}", number);
    std::vector<Number> numbers(bytes->size() / sizeof(Number));
    std::ranges::copy_n(bytes->begin(), std::ssize(numbers) * int64_t{sizeof(Number)},
                        reinterpret_cast<uint8_t*>(numbers.data()));
    return numbers;
  }

  void buffer(Scanner& scanner) {
    scanner.expect("%");
    if (scanner.integer() != workload_.buffers.end())
      bad_input("the next buffer is %{}", workload_.buffers.end());
    Buffer buffer{scanner.string(), static_cast<Buffer::Role>(one_of(scanner, kRoleNames))};
    const std::optional<DType> type = dtype_from_name(scanner.word());
    if (!type) bad_input("its element type is unknown");
    buffer.type = *type;
    const Shape frame = integers(scanner, 3);
    buffer.frame = {frame[0], frame[1], frame[2]};
    if (has(scanner, "bytes")) buffer.bytes = scanner.integer();
    if (has(scanner, "in")) buffer.region = parse_region(scanner);
    if (has(scanner, "contents"))
      buffer.contents = std::make_shared<Bytes>(blob<uint8_t>(scanner.integer()));
    buffer.is_fetched = scanner.accept("fetched");
    workload_.buffers.push(std::move(buffer));
  }

  void values(Scanner& scanner) {
    const std::vector<ValueId> ids = listed_values(workload_.graph);
    const Shape buffers = integers(scanner, ids.size());
    for (size_t i = 0; i < ids.size(); ++i)
      workload_.buffers.alias(ids[i], static_cast<BufferId>(buffers[i]));
  }

  void task(Scanner& scanner) {
    Task& task = step_->tasks.emplace_back();
    if (has(scanner, "weights")) {
      const Shape blobs = integers(scanner, 3);
      Weights weights{blob<int16_t>(blobs[0]), blob<int64_t>(blobs[1])};
      const Shape scales = blob<int64_t>(blobs[2]);
      for (size_t i = 0; i + 1 < scales.size(); i += 2)
        weights.scales.push_back({scales[i], static_cast<int>(scales[i + 1])});
      task.weights = std::make_shared<Weights>(std::move(weights));
    }
    for (const auto& [name, id] : {std::pair("table", &task.table),
                                   {"encoded", &task.encoded},
                                   {"staging", &task.staging}}) {
      if (has(scanner, name)) *id = parse_region(scanner, true);
    }
    if (has(scanner, "image")) {
      const Shape image = integers(scanner, 2);
      task.image = {image[0], image[1]};
    }
    if (has(scanner, "split")) task.split = static_cast<Split>(one_of(scanner, kSplitNames));
    if (has(scanner, "cut")) task.cut = static_cast<Cut>(one_of(scanner, kCutNames));
    if (has(scanner, "weight_reads")) task.weight_reads = scanner.integer();
    if (has(scanner, "cycles")) task.cycles = scanner.float64();
    if (has(scanner, "sram_cycles")) task.sram_cycles = scanner.float64();
    scanner.expect(":");
    task.instruction = parse_instruction(scanner, true);
    task.instruction.layer = static_cast<int>(step_->program.layers.size()) - 1;
  }

  Workload& workload_;
  const FindBlob& find_blob_;
  Step* step_ = nullptr;
};

}  // namespace

std::string to_text(const Workload& workload, Blobs& blobs) {
  const auto& [graph, buffers, steps] = workload;
  std::string text = tg::to_text(graph, blobs) + std::string(kWorkloadHeading);
  for (BufferId id = kFirstBuffer; id < buffers.end(); ++id) {
    const Buffer& buffer = buffers[id];
    const auto& [height, width, channels] = buffer.frame;
    text += fmt::format("buffer %{} {} {} {}{} bytes={} in={}", id, string_literal(buffer.name),
                        kRoleNames[static_cast<int>(buffer.role)], dtype_name(buffer.type),
                        list_text(Shape{height, width, channels}), buffer.bytes,
                        region_name(buffer.region));
    if (buffer.contents) text += fmt::format(" contents={}", add_blob(blobs, *buffer.contents));
    text += buffer.is_fetched ? " fetched\n" : "\n";
  }
  Shape holders;
  for (const ValueId id : listed_values(graph)) holders.push_back(buffers.holding(id));
  text += "values " + list_text(holders) + "\n";
  for (size_t index = 0; index < steps.size(); ++index) {
    const Step& step = steps[index];
    if (step.tasks.empty()) continue;
    text += fmt::format("step {}{}\n", index, step.core ? fmt::format(" core={}", *step.core) : "");
    int layer = Instruction::kNoLayer;
    for (const Task& task : step.tasks) {
      if (std::exchange(layer, task.instruction.layer) != task.instruction.layer)
        text += "  layer " + string_literal(step.program.layers.at(layer)) + "\n";
      text += task_text(task, blobs);
    }
  }
  return text;
}

std::string to_text(const Workload& workload) {
  Blobs unread;
  return to_text(workload, unread);
}

Workload parse_workload(std::string_view text, const FindBlob& find_blob) {
  const size_t heading = text.find(kWorkloadHeading);
  if (heading == text.npos) bad_input("it has no line 'workload'");
  Workload workload{parse_graph(text.substr(0, heading), find_blob)};
  workload.steps.resize(workload.graph.nodes.size());
  WorkloadParser parser(workload, find_blob);
  for_each_statement(text.substr(heading + kWorkloadHeading.size()),
                     [&](Scanner& scanner) { parser.statement(scanner); });
  verify(workload);
  return workload;
}

}  // namespace tg::compiler
