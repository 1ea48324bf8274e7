#include <gmock/gmock.h>

#include <thread>

#include "api/building/bundles.hpp"
#include "data/samples/arrays.hpp"
#include "runtime/session.hpp"
#include "support/allocations.hpp"
#include "support/deployment.hpp"
#include "support/errors.hpp"
#include "support/graphs.hpp"

namespace tg {
namespace {

using namespace tensorglass;

constexpr int64_t kChannels = 4;

std::string varint(size_t value) {
  return value < 128 ? std::string(1, static_cast<char>(value))
                     : static_cast<char>(value | 128) + varint(value >> 7);
}
/// Fields of a protocol buffer.
std::string field(size_t number, size_t value) { return varint(number << 3) + varint(value); }
std::string field(size_t number, const std::string& bytes) {
  return varint(number << 3 | 2) + varint(bytes.size()) + bytes;
}

/// An ONNX model that mixes the channels of x[1, 4, 2, width].
std::string any_width_model(const Tensor& weights) {
  const auto extent = [](size_t value) { return field(1, field(1, value)); };
  const auto port = [&](const char* name) {
    const std::string shape =
        extent(1) + extent(kChannels) + extent(2) + field(1, field(2, "width"));
    return field(1, name) + field(2, field(1, field(1, 1) + field(2, shape)));
  };
  std::string constant =
      field(2, 1) + field(8, "w") + field(9, std::string(as_text(weights.bytes())));
  for (const int64_t size : weights.type.shape) constant += field(1, size);
  const std::string node =
      field(1, "x") + field(1, "w") + field(2, "y") + field(3, "mix") + field(4, "Conv");
  return field(1, 8) + field(8, field(2, 17)) +
         field(7,
               field(1, node) + field(5, constant) + field(11, port("x")) + field(12, port("y")));
}

class SessionShapes : public testing::Test {
 protected:
  static Shape shape(int64_t width) { return {1, kChannels, 2, width}; }

  /// Runs `width` columns, and holds them against the product that the model stands for.
  Inference check(Session& session, int64_t width, int64_t bucket = 0) {
    const Tensor x = random_floats(shape(width), random);
    bucket = bucket ? bucket : width;
    std::vector<float> y(kChannels * 2 * bucket);
    Shape found(4);
    const Input from{x.bytes().data(), x.bytes().size(), x.type.shape};
    const Output to{y.data(), y.size() * sizeof(float), found};
    const int64_t before = allocations();
    const Inference record = session.run({&from, 1}, {&to, 1});
    allocated = allocations() - before;
    EXPECT_EQ(found, shape(bucket));
    for (int64_t i = 0; i < std::ssize(y); ++i) {
      const int64_t column = i % bucket, row = i / bucket % 2, channel = i / bucket / 2;
      float sum = 0;
      for (int64_t k = 0; k < kChannels && column < width; ++k)
        sum += weights.as<float>()[channel * kChannels + k] *
               x.as<float>()[(k * 2 + row) * width + column];
      EXPECT_NEAR(y[i], sum, 0.05) << width;
    }
    return record;
  }

  int entries() const {
    const std::filesystem::directory_iterator files(options.cache_folder);
    return static_cast<int>(
        std::ranges::count_if(files, [](auto& file) { return file.path().extension() == ".tgx"; }));
  }

  std::mt19937 random{0};
  TemporaryFolder folder;
  Tensor weights = random_floats({kChannels, kChannels, 1, 1}, random);
  std::string model = folder.write("model.onnx", any_width_model(weights));
  Options options{.target = "hybrid",
                  .shapes = {{"x", shape(8)}},
                  .calibration_path = folder.write(
                      "samples.npz",
                      as_text(npz_bytes({{"x", random_floats({512, kChannels, 2, 8}, random)}}))),
                  .all_on_npu = true,
                  .threads = 1,
                  .quantising = {.plain = true},
                  .cache_folder = folder.path / "cache"};
  int64_t allocated = 0;
};

TEST_F(SessionShapes, AnUnseenShapeIsCompiledOnceAndFewStayLoaded) {
  Session session(model, options, {.in_flight = 2});
  for (int round = 0; round < 2; ++round) {
    for (int64_t width = 1; width <= 20; ++width) EXPECT_EQ(check(session, width).npu_calls, 1);
    EXPECT_EQ(entries(), 20);
  }
  check(session, 19);
  EXPECT_EQ(allocated, 0);
  EXPECT_EQ(session.prepare(std::vector<Shape>{shape(33)})->outputs[0].shape, shape(33));
  EXPECT_TRUE(fails_with(ErrorKind::BadInput, "'x'",
                         [&] { session.prepare(std::vector<Shape>{Shape{1, 5, 2, 8}}); }));
}

TEST_F(SessionShapes, TheCpuStandsInWhileAShapeIsCompiled) {
  // The compiler's thread is held at its first word, until the CPU has answered.
  std::atomic<bool> may_finish = false;
  options.calibration_path.clear();
  options.quantising = {.activations = "float16"};
  options.note = [&, main = std::this_thread::get_id()](const std::string&) {
    if (std::this_thread::get_id() != main) may_finish.wait(false);
  };
  Session session(model, options, {.cpu_meanwhile = true});
  for (const int64_t width : {8, 12}) {
    const Inference record = check(session, width);
    EXPECT_EQ(std::tuple(std::string(record.plan), record.is_exact, record.npu_calls),
              std::tuple("meanwhile", false, 0));
  }
  may_finish = true;
  may_finish.notify_all();
  for (const int64_t width : {8, 12}) {
    while (check(session, width).npu_calls == 0)
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  Session later(model, options, {.cpu_meanwhile = true});
  EXPECT_EQ(check(later, 12).npu_calls, 1);
}

TEST_F(SessionShapes, AShapeThatDoesNotCompileIsNotLeftToTheCpuInSilence) {
  options.calibration_path.clear();
  options.quantising = {};
  Session session(model, options, {.cpu_meanwhile = true});
  EXPECT_TRUE(fails_with(ErrorKind::BadInput, "--calib", [&] {
    while (true) check(session, 8);
  }));
}

TEST_F(SessionShapes, ASessionOpensHoweverSoonItsCompilerFails) {
  std::promise<std::shared_ptr<const Bundle>> compiled;
  compiled.set_exception(std::make_exception_ptr(Error(ErrorKind::Fault, "it does not fit")));
  const auto stand_in = api::bundle_for(model, {.shapes = options.shapes});
  runtime::Session session({stand_in, 0, compiled.get_future()}, {});
  EXPECT_TRUE(fails_with(ErrorKind::Fault, "it does not fit",
                         [&] { session.prepare(std::vector<Shape>{shape(8)}); }));
}

TEST_F(SessionShapes, APackageIsPaddedToABucketOnlyWhenAsked) {
  options.more_shapes = {{{"x", shape(16)}}};
  options.cache_folder.clear();
  compile(model, folder.path, options);
  const std::string package = folder.path / "model.tgx";
  Session strict(package, {.shapes = {{"x", shape(16)}}});
  EXPECT_EQ(strict.signature().inputs[0].shape, shape(16));
  check(strict, 8);
  EXPECT_TRUE(fails_with(ErrorKind::BadInput, "no shape x=1x4x2x9", [&] { check(strict, 9); }));
  Session padding(package, {.pad_to_bucket = true});
  check(padding, 5, 8);
  check(padding, 15, 16);
  check(padding, 9, 16);
  EXPECT_EQ(allocated, 0);
  EXPECT_TRUE(fails_with(ErrorKind::BadInput, "or larger", [&] { check(padding, 17); }));
}

}  // namespace
}  // namespace tg
