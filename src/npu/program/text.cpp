#include "npu/program/text.hpp"

#include <algorithm>
#include <bit>
#include <tuple>
#include <utility>

#include "base/scanner.hpp"
#include "base/text.hpp"
#include "graph/ops/unary.hpp"

namespace tg {
namespace {

constexpr int64_t kVersion = 1;

using Names = std::span<const char* const>;
constexpr const char* kRegions[] = {"constants", "arena",   "fast",    "region3", "region4",
                                    "region5",   "region6", "region7", "local"};
constexpr const char* kClippings[] = {"by_type", "always", "never"};
constexpr const char* kOrders[] = {"hwc", "whc",        "hcw",        "wch",       "chw",
                                   "cwh", "reversed_h", "reversed_w", "reversed_c"};
constexpr const char* kIndexed[] = {"neither", "source", "destination"};
constexpr const char* kFunctions[] = {"none", "table", "sigmoid", "tanh"};
constexpr const char* kUpscales[] = {"none", "nearest", "zeros"};
constexpr const char* kTraversals[] = {"channels_first", "taps_first"};
constexpr const char* kDataflows[] = {"weights", "outputs", "inputs"};
constexpr const char* kQueues[] = {"kernels", "transfers"};

// One list of fields serves both directions: a Printer writes those that differ from their
// defaults, and a Setter reads the one whose name it has just met.

template <class Visitor>
void map_fields(Visitor& v, const std::string& name, FeatureMap& map,
                Vector::Operand* operand = nullptr) {
  v.map(name, map, operand);
  const FeatureMap usual = without_gaps(map);
  v.numbers(name + ".zero", {0}, map.zero_point);
  if (operand && !operand->is_in_memory()) return;
  if (name == "out") v.choice("out.order", map.order, kOrders);
  v.numbers(name + ".strides", {usual.stride_y, usual.stride_x, usual.stride_brick}, map.stride_y,
            map.stride_x, map.stride_brick);
  v.numbers(name + ".tiles", {usual.left_width, usual.left_top_height, usual.right_top_height},
            map.left_width, map.left_top_height, map.right_top_height);
  v.numbers(name + ".bases", {0, 0, 0}, map.base[1], map.base[2], map.base[3]);
}

template <class Visitor>
void stage_fields(Visitor& v, OutputStage& stage, DType usual_index) {
  v.numbers("scale", {1, 0}, stage.scale.multiplier, stage.scale.shift);
  v.choice("round", stage.rounding, kRoundings);
  v.numbers("clamp", {INT16_MIN, INT16_MAX}, stage.min, stage.max);
  v.real("min", OutputStage().real_min, stage.real_min);
  v.real("max", OutputStage().real_max, stage.real_max);
  v.numbers("narrow", {0}, stage.has_narrow_sums);
  v.choice("function", stage.function, kFunctions);
  v.type("index", usual_index, stage.index_type);
  v.range("table", stage.table);
  v.choice("clipping", stage.clipping, kClippings);
}

template <class Visitor>
void kernel_fields(Visitor& v, Kernel& kernel) {
  Blocking& blocking = kernel.blocking;
  stage_fields(v, kernel.stage, kernel.output.type);
  v.numbers("block", {0, 0, 0}, blocking.block.height, blocking.block.width,
            blocking.block.channels);
  v.numbers("pass", {0}, blocking.pass_channels);
  v.numbers("local", {0, 0, 0, 0}, blocking.input_end, blocking.second_input_start,
            blocking.accumulator_start, blocking.end);
  v.numbers("accumulator", {32}, blocking.accumulator_bits);
  v.choice("engine", blocking.engine, kEngineNames);
  v.choice("stationary", blocking.dataflow, kDataflows);
  v.numbers("resident", {0}, blocking.keeps_weights);
  Extent& micro = blocking.micro_block;
  v.numbers("micro_block", {0, 0, 0}, micro.height, micro.width, micro.channels);
  v.numbers("fast_weights", {0}, blocking.has_fast_weights);
  v.numbers("skip_zeros", {0}, blocking.skips_zeros);
  v.numbers("overlap", {0}, kernel.overlap);
}

template <class Visitor>
void fields(Visitor& v, Matrix& m) {
  map_fields(v, "out", m.output);
  if (m.kind != Matrix::Kind::Load) map_fields(v, "in", m.input);
  v.numbers("load", {0}, m.loads_accumulators);
  if (m.loads_accumulators) map_fields(v, "addend", m.addend);
  if (m.resizes()) {
    for (const auto& [name, axis] :
         {std::pair("rows", &m.resampling_y), std::pair("columns", &m.resampling_x)})
      v.numbers(name, {1, 1, 0}, axis->numerator, axis->denominator, axis->offset);
  }
  if (m.has_factor()) {
    map_fields(v, "factor", m.factor);
    v.numbers("transposed", {0}, m.factor_is_transposed);
  }
  v.numbers("taps", {1, 1}, m.y.taps, m.x.taps);
  v.numbers("stride", {1, 1}, m.y.stride, m.x.stride);
  v.numbers("dilation", {1, 1}, m.y.dilation, m.x.dilation);
  v.numbers("pad", {0, 0, 0, 0}, m.y.pad_before, m.x.pad_before, m.y.pad_after, m.x.pad_after);
  v.choice("upscale", m.upscale, kUpscales);
  v.choice("order", m.traversal, kTraversals);
  v.ranges("weights", m.weights);
  v.ranges("scales", m.channel_scales);
  v.numbers("weight_bits", {8}, m.weight_bits);
  v.numbers("one_scale", {0}, m.shares_scale);
  v.numbers("sparse", {0}, m.is_sparse);
  v.numbers("resume", {0}, m.resumes_accumulators);
  v.numbers("keep", {0}, m.keeps_accumulators);
  kernel_fields(v, m);
}

template <class Visitor>
void elementwise_fields(Visitor& v, Elementwise& vector) {
  for (size_t i = 0; i < vector.operands.size(); ++i) {
    Vector::Operand& operand = vector.operands[i];
    const std::string name(1, static_cast<char>('a' + i));
    map_fields(v, name, operand.map, &operand);
    v.numbers(name + ".scale", {1, 0}, operand.scale.multiplier, operand.scale.shift);
  }
  v.numbers("lift", {0}, vector.lift);
  v.choice("operand_round", vector.operand_rounding, kRoundings);
  if (vector.kind == Vector::Kind::Function)
    v.choice("of", vector.function, ops::kUnaryKinds, true);
  v.real("alpha", 0, vector.alpha);
  v.real("beta", 0, vector.beta);
  v.real("step", 1, vector.step);
  v.numbers("to_even", {0}, vector.ties_to_even);
}

template <class Visitor>
void fields(Visitor& v, Vector& vector) {
  map_fields(v, "out", vector.output);
  elementwise_fields(v, vector);
  kernel_fields(v, vector);
}

template <class Visitor>
void fields(Visitor& v, Link& link) {
  v.type("prior", DType::I8, link.prior_type);
  v.numbers("prior.zero", {0}, link.prior_zero_point);
  elementwise_fields(v, link);
  stage_fields(v, link.stage, DType::I8);
}

template <class Visitor>
void fields(Visitor& v, Transfer& transfer) {
  v.range("from", transfer.from);
  v.range("to", transfer.to);
  StridedRuns& runs = transfer.runs;
  v.numbers("length", {0}, runs.length);
  v.numbers("counts", {1, 1}, runs.counts[0], runs.counts[1]);
  v.numbers("from.strides", {0, 0}, runs.from_strides[0], runs.from_strides[1]);
  v.numbers("to.strides", {0, 0}, runs.to_strides[0], runs.to_strides[1]);
  v.choice("indexed", runs.indexed, kIndexed);
  v.range("indices", runs.indices);
  v.numbers("indices.gap", {0}, runs.index_gap);
  v.numbers("indices.most", {0}, runs.most_index);
}

template <class Visitor>
void fields(Visitor& v, Wait& wait) {
  v.choice("for", wait.queue, kQueues, true);
  v.numbers("outstanding", {0}, wait.outstanding);
}

template <class Visitor>
void fields(Visitor&, Barrier&) {}

template <class Visitor>
void visit_fields(Visitor& v, Instruction& instruction) {
  std::visit([&](auto& what) { fields(v, what); }, instruction.what);
  v.numbers("core", {0}, instruction.core);
}

class Printer {
 public:
  std::string text;

  template <class... Members>
  void numbers(std::string_view name, const std::vector<int64_t>& usual, Members&... members) {
    const std::vector<int64_t> values{members...};
    if (values != usual)
      add(name, values.size() == 1 ? std::to_string(values[0]) : list_text(values));
  }
  template <class Enum>
  void choice(std::string_view name, Enum& value, Names names, bool always = false) {
    if (always || value != Enum{}) add(name, names[static_cast<int>(value)]);
  }
  void real(std::string_view name, float usual, float& value) {
    if (std::bit_cast<uint32_t>(value) != std::bit_cast<uint32_t>(usual))
      add(name, fmt::format("{}", value));
  }
  void type(std::string_view name, DType usual, DType& value) {
    if (value != usual) add(name, dtype_name(value));
  }
  void range(std::string_view name, ByteRange& value) {
    if (value != ByteRange{}) add(name, range_text(value));
  }
  void ranges(std::string_view name, std::vector<ByteRange>& values) {
    std::vector<std::string> parts;
    for (const ByteRange& value : values) parts.push_back(range_text(value));
    if (!parts.empty()) add(name, fmt::format("[{}]", join(parts, ", ")));
  }
  void map(std::string_view name, FeatureMap& map, Vector::Operand* operand) {
    if (operand && operand->member)
      return add(name, fmt::format("{}(member {})", dtype_name(map.type), *operand->member));
    if (operand && operand->constant)
      return add(name, fmt::format("{}({})", dtype_name(map.type), *operand->constant));
    add(name,
        fmt::format("{}[{}, {}, {}]{}@{}", dtype_name(map.type), map.shape.height, map.shape.width,
                    map.shape.channels, map.layout == Layout::Nhcwb16 ? "bricks" : "",
                    address_text(map.region, map.base[0])));
  }

 private:
  static std::string address_text(int number, int64_t offset) {
    if (number > region::kLocal) return fmt::format("%{}+{}", number, offset);
    return fmt::format("{}+{}", region_name(number), offset);
  }
  static std::string range_text(const ByteRange& range) {
    return fmt::format("{}:{}", address_text(range.region, range.offset), range.size);
  }
  void add(std::string_view name, std::string_view value) {
    text += fmt::format(" {}={}", name, value);
  }
};

int one_of(Scanner& scanner, Names names) {
  for (size_t i = 0; i < names.size(); ++i) {
    if (scanner.accept(names[i])) return static_cast<int>(i);
  }
  scanner.fail("one of " + join(std::vector<std::string>(names.begin(), names.end()), ", "));
}

class Setter {
 public:
  Setter(std::string_view name, Scanner& scanner, bool has_buffers)
      : name_(name), scanner_(scanner), has_buffers_(has_buffers) {}

  void finish() const {
    if (std::find(known_.begin(), known_.end(), name_) == known_.end()) {
      bad_input("this instruction has no field {}{}", quote(name_), suggestion(name_, known_));
    }
  }

  template <class... Members>
  void numbers(std::string_view name, const std::vector<int64_t>& usual, Members&... members) {
    if (!is_wanted(name)) return;
    const std::vector<int64_t> values =
        usual.size() == 1 ? std::vector{scanner_.integer()} : scanner_.integers();
    if (values.size() != usual.size()) bad_input("{} takes {} numbers", name, usual.size());
    auto next = values.begin();
    (assign(members, *next++), ...);
  }
  template <class Enum>
  void choice(std::string_view name, Enum& value, Names names, bool = false) {
    if (is_wanted(name)) value = static_cast<Enum>(one_of(scanner_, names));
  }
  void real(std::string_view name, float, float& value) {
    if (is_wanted(name)) value = scanner_.float32();
  }
  void type(std::string_view name, DType usual, DType& value) {
    if (name_ == "out") value = usual;
    if (is_wanted(name)) value = element_type();
  }
  void range(std::string_view name, ByteRange& value) {
    if (is_wanted(name)) value = byte_range();
  }
  void ranges(std::string_view name, std::vector<ByteRange>& values) {
    if (!is_wanted(name)) return;
    values.clear();
    scanner_.list("[", "]", [&] { values.push_back(byte_range()); });
  }
  void map(std::string_view name, FeatureMap& map, Vector::Operand* operand) {
    if (!is_wanted(name)) return;
    map.type = element_type();
    if (operand && scanner_.accept("(")) {
      int& number = (scanner_.accept("member") ? operand->member : operand->constant).emplace();
      assign(number, scanner_.integer());
      return scanner_.expect(")");
    }
    const std::vector<int64_t> shape = scanner_.integers();
    if (shape.size() != 3 || std::any_of(shape.begin(), shape.end(), [](int64_t extent) {
          return extent < 1 || extent > 1 << 16;
        })) {
      bad_input("{} needs a height, a width and channels, each from 1 to 65536", name);
    }
    map.shape = {shape[0], shape[1], shape[2]};
    map.layout = scanner_.accept("bricks") ? Layout::Nhcwb16 : Layout::Linear;
    scanner_.expect("@");
    std::tie(map.region, map.base[0]) = address();
    map = without_gaps(map);
  }

 private:
  bool is_wanted(std::string_view name) { return known_.emplace_back(name) == name_; }

  template <class T>
  static void assign(T& member, int64_t value) {
    member = static_cast<T>(value);
    if (member != value) bad_input("{} is out of range", value);
  }

  DType element_type() {
    static constexpr const char* kTypes[] = {"int8",    "uint8",    "int16",   "int32",
                                             "float16", "bfloat16", "float32", "int64"};
    return *dtype_from_name(kTypes[one_of(scanner_, kTypes)]);
  }
  std::pair<int, int64_t> address() {
    const int number = parse_region(scanner_, has_buffers_);
    scanner_.expect("+");
    return {number, scanner_.integer()};
  }
  ByteRange byte_range() {
    const auto [number, offset] = address();
    scanner_.expect(":");
    return {number, offset, scanner_.integer()};
  }

  std::string_view name_;
  Scanner& scanner_;
  bool has_buffers_;
  std::vector<std::string> known_;
};

Instruction blank_instruction(std::string_view name) {
  std::vector<Instruction> all{{Transfer{}}, {Wait{}}, {Barrier{}}};
  for (int kind = 0; kind <= static_cast<int>(Matrix::Kind::Scatter); ++kind) {
    all.emplace_back().what.emplace<Matrix>().kind = static_cast<Matrix::Kind>(kind);
  }
  for (int kind = 0; kind <= static_cast<int>(Vector::Kind::AndNot); ++kind) {
    Vector& vector = all.emplace_back().what.emplace<Vector>();
    vector.kind = static_cast<Vector::Kind>(kind);
    vector.operands.resize(vector.operand_count());
  }
  std::vector<std::string> names;
  for (Instruction& instruction : all) {
    if (names.emplace_back(mnemonic(instruction)) == name) return std::move(instruction);
  }
  bad_input("{} is no instruction{}", quote(name), suggestion(name, names));
}

Program parse_heading(Scanner& scanner) {
  const auto number = [&](std::string_view key, int64_t most) {
    scanner.expect(key);
    scanner.expect("=");
    const int64_t value = scanner.integer();
    if (value < 1 || value > most) bad_input("{} must be from 1 to {}", key, most);
    return static_cast<int>(value);
  };
  number("format", kVersion);
  return {{}, {}, number("kernels_in_flight", 64), number("transfers_in_flight", 64)};
}

}  // namespace

int parse_region(Scanner& scanner, bool has_buffers) {
  if (has_buffers && scanner.accept("%"))
    return static_cast<int>(std::clamp<int64_t>(scanner.integer(), 0, INT32_MAX));
  return one_of(scanner, kRegions);
}

Instruction parse_instruction(Scanner& scanner, bool has_buffers) {
  Instruction instruction = blank_instruction(scanner.word());
  Link* link = nullptr;
  while (!scanner.at_end()) {
    if (instruction.kernel() && scanner.accept("then")) {
      const Instruction next = blank_instruction(scanner.word());
      if (!next.as<Vector>()) bad_input("{} cannot be chained", mnemonic(next));
      link = &instruction.kernel()->chain.emplace_back(Link{*next.as<Vector>()});
      continue;
    }
    Setter setter(scanner.word(), scanner, has_buffers);
    scanner.expect("=");
    link ? fields(setter, *link) : visit_fields(setter, instruction);
    setter.finish();
  }
  return instruction;
}

std::string_view region_name(int number) {
  return number >= 0 && number <= region::kLocal ? kRegions[number] : "unknown";
}

std::string to_text(const Instruction& instruction) {
  Printer printer{std::string(mnemonic(instruction))};
  Instruction copy = instruction;
  visit_fields(printer, copy);
  if (Kernel* kernel = copy.kernel()) {
    for (Link& link : kernel->chain) {
      printer.text += fmt::format(" then {}", mnemonic({Vector{{}, link}}));
      fields(printer, link);
    }
  }
  return std::move(printer.text);
}

std::string to_text(std::span<const Program> programs) {
  std::string text;
  for (const Program& program : programs) {
    text += fmt::format("program format={} kernels_in_flight={} transfers_in_flight={}\n", kVersion,
                        program.kernels_in_flight, program.transfers_in_flight);
    int layer = Instruction::kNoLayer;
    for (size_t index = 0; index < program.instructions.size(); ++index) {
      const Instruction& instruction = program.instructions[index];
      if (std::exchange(layer, instruction.layer) != instruction.layer) {
        text += layer == Instruction::kNoLayer
                    ? "layer\n"
                    : fmt::format("layer {}\n", string_literal(program.layers[layer]));
      }
      text += fmt::format("  {}  # {}\n", to_text(instruction), index);
    }
  }
  return text;
}

std::vector<Program> parse_programs(std::string_view text) {
  std::vector<Program> programs;
  int layer = Instruction::kNoLayer;
  for_each_statement(decode_text(as_bytes(text)), [&](Scanner& scanner) {
    if (scanner.accept("program")) {
      programs.push_back(parse_heading(scanner));
      layer = Instruction::kNoLayer;
    } else if (programs.empty()) {
      scanner.fail("'program'");
    } else if (scanner.accept("layer")) {
      std::vector<std::string>& layers = programs.back().layers;
      layer = scanner.at_end() ? Instruction::kNoLayer : static_cast<int>(layers.size());
      if (!scanner.at_end()) layers.push_back(scanner.string());
    } else {
      programs.back().instructions.emplace_back(parse_instruction(scanner)).layer = layer;
    }
  });
  return programs;
}

}  // namespace tg
