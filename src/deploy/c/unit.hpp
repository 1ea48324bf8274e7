#pragma once

#include <map>
#include <set>
#include <utility>

#include "base/arena.hpp"
#include "deploy/c/literal.hpp"

namespace tg::c {

/// The arena's start and size, and those of its three parts, are whole lines of the data cache.
inline constexpr int64_t kCacheLineBytes = 32;

/// Where a value lies. The arena holds the work memory, then the NPU's tensors, then the state.
struct Place {
  enum class Kind : uint8_t {
    /// `at` numbers a buffer, which the unit places once it knows all lifetimes.
    Work,
    /// `at` is the offset that the NPU's planner gave.
    Tensors,
    /// `at` is the offset in the memory that lasts from one inference to the next.
    State,
    Constant,
  };

  Kind kind = Kind::Constant;
  int64_t at = 0;
  std::shared_ptr<TensorBytes> data;
  /// Layers change it in place, so no other value may share it.
  bool is_mutable = false;

  bool is_at(const Place& other) const {
    return kind == other.kind && at == other.at && data == other.data;
  }
};

/// Each has a macro for its attributes, with which a firmware chooses its memory.
enum class Section : uint8_t { Cpu, Commands, Npu, FastNpu };

/// The translation unit model.c while it is made: its constants, its memory and its functions.
class Unit {
 public:
  /// `macro_prefix` starts the names of model.h's macros.
  explicit Unit(std::string macro_prefix) : macro_prefix_(std::move(macro_prefix)) {}

  std::string macro(std::string_view name) const;
  /// Includes a file of firmware/.
  void use(std::string header) { headers_.insert(std::move(header)); }
  const std::set<std::string>& headers() const { return headers_; }

  /// Gives the name of a constant array. Equal ones are stored once.
  std::string array(const Tensor& contents, Section section = Section::Cpu);
  int64_t stored_bytes() const;

  /// A buffer lives from now until the last touch() of it.
  Place add_buffer(int64_t bytes);
  Place add_state(int64_t bytes);
  void touch(const Place& place);
  /// Starts the next time step.
  void tick() { ++now_; }
  /// An expression in `arena` and `state`. It touches the place.
  std::string address(const Place& place, DType dtype);
  /// The offset in the arena of a place in its first two parts.
  std::string offset(const Place& place);

  /// Gives the function's name, which is `stem` and a number.
  std::string add_function(std::string_view stem, std::string_view comment, bool can_fail,
                           std::string_view body);

  /// Places the buffers. It comes before the next three.
  void plan();
  int64_t work_bytes() const;
  int64_t state_bytes() const;
  /// The includes, constants, offsets and functions.
  std::string text() const;

 private:
  struct Array {
    Tensor contents;
    Section section;
  };

  std::string macro_prefix_;
  std::set<std::string> headers_{"tg_base.h"};
  std::vector<Array> arrays_;
  std::map<std::tuple<DType, Section, std::string_view>, size_t> array_indices_;
  std::vector<Lifetime> buffers_;
  ArenaPlan plan_;
  int64_t now_ = 0;
  int64_t state_end_ = 0;
  std::string functions_;
  int64_t function_count_ = 0;
};

}  // namespace tg::c
