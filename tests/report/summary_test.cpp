#include "report/summary.hpp"

#include <gmock/gmock.h>

namespace tg::report {
namespace {

using testing::HasSubstr;
using testing::Not;

TEST(CompileText, SumsUpFallbacksByCauseAndListsLayersOnRequest) {
  Summary summary;
  summary.layers.push_back({.name = "first", .op = "Conv", .device = "npu"});
  for (const char* reason :
       {"it takes 600 cycles", "found float32", "it takes 71 cycles", "found float16"})
    summary.layers.push_back({.name = "layer", .op = "Add", .device = "cpu", .reason = reason});
  const std::string screen = to_text(compile_tables(summary, {}, false));
  EXPECT_THAT(screen, HasSubstr("  2 layers  such as Add 'layer': it takes 600 cycles\n"
                                "  1 layer   Add 'layer': found float32\n"
                                "  1 layer   Add 'layer': found float16\n"));
  EXPECT_THAT(screen, Not(HasSubstr("first")));
  EXPECT_THAT(to_text(compile_tables(summary, {}, true)), HasSubstr("first"));
}

}  // namespace
}  // namespace tg::report
