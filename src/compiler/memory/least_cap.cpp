// A Builder knows the least size for its own graph. Branches share their memories, and spills from
// a dedicated SRAM depend on the cap, so there the least size is found by building.

#include "compiler/memory/least_cap.hpp"

#include "base/error.hpp"
#include "compiler/memory/constant_pool.hpp"

namespace tg::compiler {
namespace {

struct Cap {
  const char* flag;
  std::optional<int64_t> Options::* option;
  std::optional<int64_t> of_target;
};

/// Nothing if the build fails however large this cap is. It fails under `bytes`.
std::optional<int64_t> least_above(int64_t bytes, const std::function<bool(int64_t)>& works) {
  constexpr int64_t kAmple = int64_t{1} << 30;
  if (!works(kAmple)) return std::nullopt;
  int64_t enough = std::max<int64_t>(2 * bytes, 4096);
  for (; enough < kAmple && !works(enough); enough *= 4) bytes = enough;
  enough = std::min(enough, kAmple);
  while (enough - bytes > 1) {
    const int64_t middle = bytes + (enough - bytes) / 2;
    (works(middle) ? enough : bytes) = middle;
  }
  return enough;
}

}  // namespace

Built build_or_name_least_cap(const Graph& board, const Target& target, const Options& options,
                              ConstantPool& constants) {
  std::vector<Cap> caps;
  if (has_branches(board)) {
    caps = {{"--sram", &Options::sram_bytes, target.sram().size_bytes},
            {"--flash", &Options::flash_bytes, target.constants.size_bytes}};
  }
  if (has_branches(board) || target.fast_scratch)
    caps.push_back({"--arena", &Options::arena_bytes});
  const ConstantPool before = constants;
  try {
    return build(board, target, options, constants);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::Fault) throw;
    for (const Cap& cap : caps) {
      const auto works = [&](int64_t bytes) {
        Options trial = options;
        trial.*cap.option = bytes;
        trial.finds_gains = trial.finds_curve = false;
        ConstantPool pool = before;
        try {
          build(board, target, trial, pool);
          return true;
        } catch (const Error& failure) {
          if (failure.kind() != ErrorKind::Fault) throw;
          return false;
        }
      };
      const std::optional<int64_t> given =
          options.*cap.option ? options.*cap.option : cap.of_target;
      if (const auto least = given ? least_above(*given, works) : std::nullopt)
        fault("the whole model needs {} of at least {} bytes. With {}, {}", cap.flag, *least,
              *given, error.what());
    }
    throw;
  }
}

}  // namespace tg::compiler
