#include "kernels/kernel_table.hpp"

#include <cstdlib>
#include <string>
#include <vector>

#include "base/error.hpp"
#include "base/text.hpp"

#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#endif

namespace tg::kernels {
namespace {

std::vector<KernelTable> detect_kernels() {
  std::vector<KernelTable> tables = {{"portable", kPortableFloats, kPortableIntegers}};
#if defined(__x86_64__)
  // Not every compiler's built-in CPU test knows these two features.
  unsigned a = 0, b = 0, c = 0, d = 0;
  const bool has_f16c = __get_cpuid(1, &a, &b, &c, &d) && (c & bit_F16C);
  const bool has_avx_vnni = __get_cpuid_count(7, 1, &a, &b, &c, &d) && (a & bit_AVXVNNI);
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") || !has_f16c) return tables;
  tables.push_back({"avx2", kAvx2Floats, kAvx2Integers});
  if (has_avx_vnni) tables.push_back({"avx-vnni", kAvx2Floats, kAvxVnniIntegers});
  if (!__builtin_cpu_supports("avx512f") || !__builtin_cpu_supports("avx512bw") ||
      !__builtin_cpu_supports("avx512dq") || !__builtin_cpu_supports("avx512vl")) {
    return tables;
  }
  tables.push_back({"avx512", kAvx512Floats, kAvx512Integers});
  if (__builtin_cpu_supports("avx512vnni"))
    tables.push_back({"avx512-vnni", kAvx512Floats, kAvx512VnniIntegers});
#elif defined(__aarch64__)
  tables.push_back({"neon", kNeonFloats, kNeonIntegers});
#ifdef __linux__
  if (getauxval(AT_HWCAP) & HWCAP_ASIMDDP)
    tables.push_back({"neon-dot", kNeonFloats, kNeonDotIntegers});
#endif
#endif
  return tables;
}

const KernelTable* choose_kernels() {
  static constexpr const char* kVariable = "TENSORGLASS_KERNELS";
  const char* name = std::getenv(kVariable);
  if (name == nullptr || *name == '\0') return &available_kernels().back();
  return in_context([] { return kVariable; }, [&] { return &kernels_named(name); });
}

}  // namespace

std::span<const KernelTable> available_kernels() {
  static const std::vector<KernelTable> tables = detect_kernels();
  return tables;
}

const KernelTable& kernels_named(std::string_view name) {
  std::vector<std::string> names;
  for (const KernelTable& table : available_kernels()) {
    if (table.name == name) return table;
    names.emplace_back(table.name);
  }
  bad_input("this processor has no kernels named {}; choose from {}", quote(name),
            join(names, ", "));
}

const KernelTable& active_kernels() {
  static const KernelTable* const table = choose_kernels();
  return *table;
}

}  // namespace tg::kernels
