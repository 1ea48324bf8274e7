#include "graph/text.hpp"

#include "support/errors.hpp"

namespace tg {
namespace {

constexpr const char* kText =
    "input %x: int8[1, 2, 2, 1] scale=[0.1] zero_point=[-3] arena=16\n"
    "const %w: int8[2, 1, 1, 1] scale=[0.5, 0.25] zero_point=[0, 0] = [7, -7]\n"
    "%0 \"a \\\"b\\\"\\x0a\\\\x41\": int8[1, 2, 2, 2] scale=[1] zero_point=[0] = Conv(%x, %w) from "
    "\"c\" \"r\"\n"
    "%y: int8[1, 2, 2] scale=[1] zero_point=[0] = Reduce(%0) kind=max axes=[3]\n"
    "output %y\n";

TEST(GraphText, ReadsBackAsItWasWritten) {
  const Graph graph = parse_graph(kText);
  EXPECT_EQ(graph.values[graph.nodes[0].outputs[0]].name, "a \"b\"\n\\x41");
  EXPECT_EQ(graph.nodes[0].sources, (std::vector<std::string>{"c", "r"}));
  EXPECT_EQ(to_text(graph), kText);

  Blobs blobs;
  const std::string stored = to_text(graph, blobs);
  ASSERT_EQ(blobs.all().size(), 1);
  EXPECT_EQ(*blobs.all()[0], (Bytes{7, 249}));
  EXPECT_EQ(to_text(parse_graph(stored, [&](int64_t) { return blobs.all()[0]; })), kText);
  EXPECT_TRUE(fails_with(ErrorKind::BadInput, "there is no blob 0", [&] { parse_graph(stored); }));
}

TEST(GraphText, NamesTheLineAndTheCause) {
  const std::pair<const char*, const char*> cases[] = {
      {"%y: int8[2] = Nothing(%x)", "line 2: 'Nothing' is no operator"},
      {"%y: int8[2] = Reshape(%z) shape=[2]", "%z is not declared"},
      {"%y: int8[2] = Reshape(%x) size=[2]", "no attribute 'size'"},
      {"%y: int8[1, 2] = Reshape(%x) shape=[2]", "declared as [1, 2], but its inputs give [2]"},
      {"%y: int8[2] = Reshape(%y) shape=[2]", "read before anything writes it"},
      {"const %c: int8[2] = [1]", "takes 2 elements"},
      {"input %z: int8[65536, 65536]", "past the limit"},
      {"input %z: int8[2] scale=[1] zero_point=[128]", "zero point 128 is outside int8"},
      {"input %z: int8[3] scale=[1, 1] zero_point=[0, 0]", "2 scales do not fit axis 0"},
  };
  for (const auto& [line, words] : cases) {
    const std::string text = std::string("input %x: int8[2]\n") + line;
    EXPECT_TRUE(fails_with(ErrorKind::BadInput, words, [&] { parse_graph(text); })) << line;
  }
}

}  // namespace
}  // namespace tg
