// docs/reference/operators.md comes from the code. UPDATE_DOCS=1 makes this test write it.

#include <fmt/format.h>
#include <gtest/gtest.h>

#include "base/text.hpp"
#include "legalise/legalise.hpp"
#include "support/manual.hpp"
#include "target/constraints.hpp"

namespace tg {
namespace {

std::string constraints_of(const char* target) {
  const Npu npu = *load_target(target).npu;
  const std::vector<std::string> all = npu_operators(npu);
  std::string text = fmt::format(
      "It can have {}. The numbers are those of `{}`.\n\n| operators | constraint | if "
      "a layer breaks it |\n| --- | --- | --- |\n",
      join(all, ", "), target);
  for (const ConstraintText& row : constraint_texts(npu)) {
    text +=
        fmt::format("| {} | {} | {} |\n", row.operators == all ? "all" : join(row.operators, ", "),
                    row.sentence, row.remedy);
  }
  return text;
}

std::string tables() {
  std::string text = "\n## On an Ethos-U55 or U65\n\n" + constraints_of("ethos-u55-128") +
                     "\n## On an Ethos-U85\n\n" + constraints_of("ethos-u85-256") +
                     "\n## On a described NPU\n\n" + constraints_of("hybrid");
  text += "\n## Rewrites\n\n| what | is rewritten | result |\n| --- | --- | --- |\n";
  for (const legalise::Rule& rule : legalise::rules()) {
    text += fmt::format("| {} | {} | {} |\n", rule.subject, rule.how,
                        rule.is_exact ? "exact" : "approximate");
  }
  return text;
}

TEST(Manual, HasTheOperatorTablesOfTheCode) {
  const std::string path = "docs/reference/operators.md";
  const std::string page = source_text(path);
  expect_generated(path, page.substr(0, page.find("\n## On an Ethos-U")) + tables());
}

}  // namespace
}  // namespace tg
