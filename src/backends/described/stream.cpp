#include "backends/described/stream.hpp"

#include <bit>

#include "backends/described/registers.hpp"
#include "backends/described/units.hpp"
#include "base/error.hpp"

namespace tg::described {
namespace {

constexpr std::string_view kMagic = "TGNP";
constexpr uint32_t kVersion = 1;
constexpr size_t kHeaderBytes = 8;
constexpr size_t kMaxInstructions = 1 << 21;

/// A command is a code and a number. Codes below kRegisters set that register.
enum Operation : uint8_t { kMatrix = 0xF0, kVector, kTransfer, kWait, kBarrier, kStop };
constexpr std::string_view kOperationNames[] = {"MATRIX", "VECTOR",  "TRANSFER",
                                                "WAIT",   "BARRIER", "STOP"};

using RegisterFile = std::array<int64_t, kRegisters>;

Instruction blank_matrix(Matrix::Kind kind) {
  Matrix matrix;
  matrix.kind = kind;
  if (matrix.has_weights()) matrix.weights = matrix.channel_scales = {ByteRange{}};
  return {std::move(matrix)};
}

Instruction blank_vector(Vector::Kind kind) {
  Vector vector;
  vector.kind = kind;
  vector.operands.resize(vector.operand_count());
  return {std::move(vector)};
}

/// Empty for a number that is no register.
const std::string& register_name(int wanted) {
  static const auto kNames = [] {
    std::array<std::string, kRegisters> names;
    const auto note = [&](int number, const char* group, const char* name, auto&&...) {
      names[number] = fmt::format("{}_{}", group, name);
    };
    for (Instruction one :
         {blank_matrix(Matrix::Kind::Conv), blank_matrix(Matrix::Kind::Product),
          blank_vector(Vector::Kind::LayerNorm), Instruction{Transfer{}}, Instruction{Wait{}}})
      visit_registers(note, one);
    return names;
  }();
  return kNames[wanted];
}

/// Writes only the registers that change. All start as zero.
class Writer {
 public:
  Writer() {
    append_bytes(bytes, as_bytes(kMagic));
    append(bytes, kVersion);
  }

  template <class Member, class... Last>
  void operator()(int number, const char*, const char*, const Member& member, Last...) {
    int64_t value = 0;
    if constexpr (std::is_same_v<Member, float>) {
      value = std::bit_cast<int32_t>(member);
    } else {
      value = static_cast<int64_t>(member);
    }
    if (registers_[number] != value) command(number, registers_[number] = value);
  }

  /// The number's sign moves to its lowest bit, and it then takes a byte for every seven bits.
  void command(int code, int64_t value = 0) {
    bytes.push_back(static_cast<uint8_t>(code));
    auto rest = static_cast<uint64_t>(value) << 1 ^ static_cast<uint64_t>(value >> 63);
    for (; rest >= 0x80; rest >>= 7) bytes.push_back(static_cast<uint8_t>(rest | 0x80));
    bytes.push_back(static_cast<uint8_t>(rest));
  }

  Bytes bytes;

 private:
  RegisterFile registers_{};
};

struct Reader {
  template <class Member>
  void operator()(int number, const char*, const char*, Member& member) const {
    if constexpr (std::is_same_v<Member, float>) {
      member = std::bit_cast<float>(as<int32_t>(number));
    } else {
      member = as<Member>(number);
    }
  }
  template <class Enum>
  void operator()(int number, const char*, const char*, Enum& member, Enum last) const {
    member = static_cast<Enum>(as<uint8_t>(number));
    if (member > last) refuse(number);
  }

  template <class Integer>
  Integer as(int number) const {
    const auto value = static_cast<Integer>(registers[number]);
    if (value != registers[number]) refuse(number);
    return value;
  }
  [[noreturn]] void refuse(int number) const {
    fault("{} cannot hold {}", register_name(number), registers[number]);
  }

  RegisterFile registers{};
};

/// Calls visit(offset, code, number) for each command up to and with the stop.
template <class Visit>
void for_each_command(ByteSpan stream, const Visit& visit) {
  if (stream.size() < kHeaderBytes || !as_text(stream).starts_with(kMagic))
    fault("its commands are not in the native encoding");
  if (const auto version = load<uint32_t>(&stream[kMagic.size()]); version != kVersion) {
    bad_input("its commands have format version {}, and this release reads version {}", version,
              kVersion);
  }
  size_t at = kHeaderBytes;
  const auto next_byte = [&] {
    if (at == stream.size()) fault("its commands end without a stop");
    return stream[at++];
  };
  for (int code = 0; code != kStop;) {
    const auto offset = static_cast<int64_t>(at);
    code = next_byte();
    if (code < kRegisters ? register_name(code).empty() : code < kMatrix || code > kStop)
      fault("byte {} of its commands is {:#x}, which is no command", offset, code);
    uint64_t bits = 0;
    for (int shift = 0, byte = 0x80; byte & 0x80; shift += 7) {
      if (shift >= 64) fault("the number after byte {} of its commands is too long", offset);
      byte = next_byte();
      bits |= static_cast<uint64_t>(byte & 0x7F) << shift;
    }
    visit(offset, code, static_cast<int64_t>(bits >> 1 ^ (0 - (bits & 1))));
  }
}

Instruction blank_instruction(int code, int64_t parameter) {
  const auto up_to = [&]<class Enum>(Enum last) {
    if (parameter < 0 || parameter > static_cast<int64_t>(last))
      fault("there is no {} {}", kOperationNames[code - kMatrix], parameter);
    return static_cast<Enum>(parameter);
  };
  if (code == kMatrix) return blank_matrix(up_to(Matrix::Kind::Product));
  if (code == kVector) return blank_vector(up_to(Vector::Kind::LayerNorm));
  if (code == kWait) return {Wait{up_to(Queue::Transfers)}};
  return code == kTransfer ? Instruction{Transfer{}} : Instruction{Barrier{}};
}

void write(Instruction instruction, Writer& out) {
  const auto* matrix = instruction.as<Matrix>();
  const auto* vector = instruction.as<Vector>();
  const auto* wait = instruction.as<Wait>();
  require_basic(instruction);
  if (matrix && matrix->has_weights() &&
      (matrix->weights.size() != 1 || matrix->channel_scales.size() != 1))
    fault("it must have one stream of weights and one of scales");
  visit_registers(out, instruction);
  if (matrix) return out.command(kMatrix, static_cast<int64_t>(matrix->kind));
  if (vector) return out.command(kVector, static_cast<int64_t>(vector->kind));
  if (wait) return out.command(kWait, static_cast<int64_t>(wait->queue));
  out.command(instruction.as<Transfer>() ? kTransfer : kBarrier);
}

void require_units(const Instruction& instruction, const Npu& npu) {
  const auto* wait = instruction.as<Wait>();
  const bool is_of_core = instruction.kernel() || (wait && wait->queue == Queue::Kernels);
  if (!is_of_core && instruction.core != 0) fault("only kernels, and waits for them, have a core");
  if (instruction.core < 0 || instruction.core >= npu.cores)
    fault("it is for core {}, and the target has {}", instruction.core, npu.cores);
  if (!instruction.kernel()) return;
  const Blocking& blocking = instruction.kernel()->blocking;
  if (blocking.engine == EngineKind::Fixed) fault("it needs an engine: array, vector or scalar");
  if (!can_run(blocking.engine, instruction, engines_of(npu)))
    fault("the target has no {} engine for it", kEngineNames[static_cast<int>(blocking.engine)]);
}

}  // namespace

Bytes encode(const Program& program) {
  Writer out;
  for (size_t index = 0; index < program.instructions.size(); ++index) {
    in_context([&] { return program.describe(index); },
               [&] { write(program.instructions[index], out); });
  }
  out.command(kStop);
  return std::move(out.bytes);
}

Program decode(ByteSpan stream, const LayerTable& layers, const Npu& npu) {
  Program program{{},
                  layers.names(),
                  static_cast<int>(npu.kernels_in_flight),
                  static_cast<int>(npu.transfers_in_flight)};
  Reader reader;
  for_each_command(stream, [&](int64_t offset, int code, int64_t number) {
    if (code < kRegisters) reader.registers[code] = number;
    if (code < kRegisters || code == kStop) return;
    const size_t index = program.instructions.size();
    if (index == kMaxInstructions) fault("it has over {} instructions", kMaxInstructions);
    Instruction& instruction = program.instructions.emplace_back(blank_instruction(code, number));
    instruction.layer = layers.layer_of(index);
    instruction.stream_offset = offset;
    in_context([&] { return program.describe(index); },
               [&] {
                 visit_registers(reader, instruction);
                 require_units(instruction, npu);
               });
  });
  return program;
}

std::vector<Command> split_commands(ByteSpan stream) {
  std::vector<Command> commands;
  for_each_command(stream, [&](int64_t offset, int code, int64_t number) {
    const bool sets = code < kRegisters;
    commands.push_back(
        {offset, sets ? register_name(code) : kOperationNames[code - kMatrix], number, sets});
  });
  return commands;
}

}  // namespace tg::described
