#include <gtest/gtest.h>

#include "formats/tflite/writer.hpp"
#include "graph/text.hpp"
#include "runtime/package.hpp"
#include "support/deployment.hpp"
#include "support/errors.hpp"

namespace tg {
namespace {

class SessionState : public testing::Test {
 protected:
  template <class T = float>
  static T add(tensorglass::Session& session, std::type_identity_t<T> x) {
    T y = 0;
    const tensorglass::Input from{&x, sizeof x};
    const tensorglass::Output to{&y, sizeof y};
    session.run({&from, 1}, {&to, 1});
    return y;
  }

  TemporaryFolder folder;
  std::string path =
      folder.write("sum.tgx", as_text(write_package({parse_graph(R"(input %x: float32[1]
%s: float32[1] = Scratch() is_state=true variable="sum"
%old: float32[1] = ReadState(%s)
%y: float32[1] = Binary(%old, %x) kind=add
= WriteState(%s, %y)
output %y
)"),
                                                     load_target("cpu")})));
};

TEST_F(SessionState, IsCarriedByDefault) {
  tensorglass::Session session(path);
  EXPECT_EQ(add(session, 2), 2);
  EXPECT_EQ(add(session, 3), 5);
  session.reset_state();
  EXPECT_EQ(add(session, 7), 7);
  EXPECT_TRUE(fails_with(ErrorKind::BadInput, "has state",
                         [&] { const tensorglass::Session wide(path, {}, {.in_flight = 2}); }));
}

TEST_F(SessionState, StartsAfreshIfThatIsAsked) {
  tensorglass::Session session(path, {.keep_state = false}, {.in_flight = 2});
  EXPECT_EQ(add(session, 2), 2);
  EXPECT_EQ(add(session, 3), 3);
}

TEST_F(SessionState, IsCarriedAndResetInTheArenaOfAnNpu) {
  const std::string source = folder.write("sum.tflite", as_text(tflite::write(parse_graph(R"(
input %x: int8[1] scale=[1] zero_point=[5]
%s: int8[1] scale=[1] zero_point=[5] = Scratch() is_state=true variable="sum"
%old: int8[1] scale=[1] zero_point=[5] = ReadState(%s)
%y: int8[1] scale=[1] zero_point=[5] = Binary(%old, %x) kind=add
= WriteState(%s, %y)
output %y
)"))));
  tensorglass::Options options{.target = "ethos-u55-128"};
  tensorglass::set_option(options, "on-npu", "all");
  tensorglass::Session session(source, options);
  EXPECT_EQ(add<int8_t>(session, 7), 7);
  EXPECT_EQ(add<int8_t>(session, 8), 10);
  session.reset_state();
  EXPECT_EQ(add<int8_t>(session, 9), 9);
}

}  // namespace
}  // namespace tg
