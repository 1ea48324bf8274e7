#include "deploy/c/unit.hpp"

#include "base/error.hpp"
#include "base/math.hpp"

namespace tg::c {
namespace {

/// The NPU needs this of its commands and weights, and it is also the width of a Helium vector.
constexpr int64_t kDataAlignment = 16;

constexpr std::string_view kSectionMacros[] = {"CPU_DATA_ATTRIBUTES", "COMMAND_ATTRIBUTES",
                                               "DATA_ATTRIBUTES", "FAST_DATA_ATTRIBUTES"};

}  // namespace

std::string Unit::macro(std::string_view name) const {
  return fmt::format("{}_{}", macro_prefix_, name);
}

std::string Unit::array(const Tensor& contents, Section section) {
  if (!contents.storage) bad_input("the board reads a value that it neither has nor computes");
  const auto [entry, is_new] = array_indices_.try_emplace(
      {contents.type.dtype, section, as_text(contents.bytes())}, arrays_.size());
  if (is_new) arrays_.push_back({contents, section});
  return fmt::format("data_{}", entry->second);
}

int64_t Unit::stored_bytes() const {
  int64_t bytes = 0;
  for (const Array& array : arrays_)
    bytes += round_up(std::ssize(array.contents.bytes()), kDataAlignment);
  return bytes;
}

Place Unit::add_buffer(int64_t bytes) {
  buffers_.push_back({bytes, now_, now_});
  return {Place::Kind::Work, std::ssize(buffers_) - 1};
}

Place Unit::add_state(int64_t bytes) {
  const int64_t start = std::exchange(state_end_, state_end_ + round_up(bytes, kDataAlignment));
  return {.kind = Place::Kind::State, .at = start, .is_mutable = true};
}

void Unit::touch(const Place& place) {
  if (place.kind == Place::Kind::Work) buffers_[place.at].last = now_;
}

std::string Unit::offset(const Place& place) {
  touch(place);
  return fmt::format(fmt::runtime(place.kind == Place::Kind::Work ? "BUFFER_{}" : "TENSORS + {}"),
                     place.at);
}

std::string Unit::address(const Place& place, DType dtype) {
  if (place.kind == Place::Kind::Constant) return array({{dtype}, place.data});
  if (place.kind == Place::Kind::State) return fmt::format("(state + {})", place.at);
  return fmt::format("(arena + {})", offset(place));
}

std::string Unit::add_function(std::string_view stem, std::string_view comment, bool can_fail,
                               std::string_view body) {
  const std::string name = fmt::format("{}_{}", stem, function_count_++);
  functions_ += fmt::format(
      "\n/* {} */\nTG_KERNEL {} {}(uint8_t* arena, uint8_t* state) {{\n"
      "  (void)arena, (void)state;\n{}{}}}\n",
      comment, can_fail ? "int" : "void", name, body, can_fail ? "  return 0;\n" : "");
  return name;
}

void Unit::plan() {
  plan_ = plan_arena(buffers_, {}, kDataAlignment);
  check_arena(buffers_, {}, plan_, kDataAlignment);
}

int64_t Unit::work_bytes() const { return round_up(plan_.bytes, kCacheLineBytes); }

int64_t Unit::state_bytes() const { return round_up(state_end_, kCacheLineBytes); }

std::string Unit::text() const {
  std::string text;
  for (const std::string& header : headers_) text += fmt::format("#include \"{}\"\n", header);
  text += "\n/* model.h says what these are for. */\n";
  for (const std::string_view name : kSectionMacros)
    text += fmt::format("#ifndef {0}\n#define {0}\n#endif\n", macro(name));
  for (size_t i = 0; i < arrays_.size(); ++i) {
    const auto& [contents, section] = arrays_[i];
    text += fmt::format("\n{} {}\nstatic const {} data_{}[] = {{{}}};\n",
                        section == Section::Cpu ? "TG_CPU_DATA" : "TG_NPU_DATA",
                        macro(kSectionMacros[static_cast<int>(section)]),
                        type_name(contents.type.dtype), i, element_lines(contents));
  }
  text += fmt::format("\n/* These are offsets in the arena. */\nenum {{\n  TENSORS = {},\n",
                      work_bytes());
  for (size_t i = 0; i < buffers_.size(); ++i)
    text += fmt::format("  BUFFER_{} = {},\n", i, plan_.offsets[i]);
  return text + "};\n" + functions_;
}

}  // namespace tg::c
