#include "tensorglass/model.hpp"

#include <gmock/gmock.h>

#include <cstring>

#include "base/file.hpp"
#include "formats/tflite/writer.hpp"
#include "graph/ops/fully_connected.hpp"
#include "support/deployment.hpp"
#include "support/errors.hpp"
#include "support/graphs.hpp"

namespace tg {
namespace {

using tensorglass::Layer;
using tensorglass::Model;
using testing::ElementsAre;
using testing::HasSubstr;

/// A dense float layer and its samples, both in memory.
class ModelInMemory : public testing::Test {
 protected:
  static constexpr int64_t kWidth = 16;

  ModelInMemory() {
    Graph graph;
    const ValueId x = graph.add_input("x", {DType::F32, {1, kWidth}});
    const ValueId weights = graph.add_constant("w", random_floats({kWidth, kWidth}, random));
    graph.outputs = {graph.add_node(ops::FullyConnected{}, {x, weights}, "dense")};
    file = tflite::write(graph);
  }

  Model model() const { return Model::from_bytes(file, "net"); }

  std::mt19937 random{0};
  Tensor numbers = random_floats({32, kWidth}, random);
  tensorglass::Array samples{"x", "float32", numbers.type.shape, numbers.storage->data()};
  tensorglass::Options options{.target = "ethos-u55-128",
                               .calibration_path = "samples",
                               .all_on_npu = true,
                               .arrays = {{"samples", {samples}}}};
  Bytes file;
};

TEST_F(ModelInMemory, CompilesToTheFilesThatTheCommandWrites) {
  const tensorglass::CompiledModel compiled = model().compile(options);
  const TemporaryFolder folder;
  tensorglass::compile(folder.write("net.tflite", as_text(file)), folder.path / "command", options);
  compiled.save(folder.path / "saved");
  for (const char* name : {"model.tflite", "model.tgx", "recipe.toml"}) {
    EXPECT_EQ(compiled.files().at(name), read_file(folder.path / "command" / name)) << name;
    EXPECT_EQ(compiled.files().at(name), read_file(folder.path / "saved" / name)) << name;
  }

  const tensorglass::Summary& summary = compiled.summary();
  EXPECT_EQ(summary.npu_calls, 1);
  EXPECT_GT(summary.cycles.value(), 0);
  EXPECT_EQ(summary.memory.value().flash_bytes, std::ssize(compiled.files().at("model.tflite")));
  EXPECT_GT(summary.accuracy.at(0).sqnr_db, 30);
  EXPECT_THAT(summary.signature.inputs.at(0).shape, ElementsAre(1, kWidth));
}

TEST_F(ModelInMemory, SaysWhereEachLayerRuns) {
  using testing::Contains;
  using testing::Field;
  const auto on_npu = Field(&Layer::place, Layer::Place::Npu);
  const std::vector<Layer> layers = model().inspect(options).layers;
  ASSERT_THAT(layers, Contains(on_npu));
  const std::string name = std::ranges::find(layers, Layer::Place::Npu, &Layer::place)->name;
  options.all_on_npu = false;
  options.on_cpu = {name};
  EXPECT_THAT(
      model().inspect(options).layers,
      Contains(testing::AllOf(Field(&Layer::name, name), Field(&Layer::place, Layer::Place::Cpu),
                              Field(&Layer::reason, HasSubstr("--on-cpu")))));
}

TEST_F(ModelInMemory, ItsPackageGivesTheSameResultsInASession) {
  const std::vector<tensorglass::Array> outputs = model().run({samples}, options);
  std::vector<float> wanted(kWidth);
  std::memcpy(wanted.data(), outputs.at(0).data, kWidth * sizeof(float));

  tensorglass::Session session = model().compile(options).package().open_session();
  std::vector<float> found(kWidth);
  const tensorglass::Input from{samples.data, kWidth * sizeof(float)};
  const tensorglass::Output to{found.data(), kWidth * sizeof(float)};
  EXPECT_EQ(session.run({&from, 1}, {&to, 1}).npu_calls, 1);
  EXPECT_EQ(found, wanted);
}

TEST_F(ModelInMemory, ErrorsGiveItsName) {
  EXPECT_TRUE(fails_with(ErrorKind::BadInput, "net: is not an ONNX, TFLite or PyTorch model",
                         [] { Model::from_bytes({}, "net").inspect(); }));
}

TEST_F(ModelInMemory, DumpsOnlyTheStagesThatAreAskedFor) {
  std::vector<std::pair<std::string, std::string>> dumps;
  options.dump = [&](const std::string& stage, const std::string& text) {
    dumps.emplace_back(stage, text);
  };
  options.dump_after = {"quantize", "load"};
  model().inspect(options);
  EXPECT_THAT(dumps, ElementsAre(testing::Pair("load", testing::Not(HasSubstr("int8"))),
                                 testing::Pair("quantize", HasSubstr("int8"))));
  options.dump_after = {"lode"};
  EXPECT_TRUE(fails_with(ErrorKind::BadInput, "--dump-after", [&] { model().inspect(options); }));
}

TEST_F(ModelInMemory, EachCommandGivesItsResultAsTypedValues) {
  using namespace tensorglass;
  const TemporaryFolder folder;
  const std::string path = model().lend_to(options);
  const double cycles = model().compile(options).summary().cycles.value();
  const auto profiled = std::get<ProfileResult>(tensorglass::profile(path, {}, options).result);
  EXPECT_NEAR(profiled.cycles, cycles, 1);
  EXPECT_THAT(profiled.layers,
              testing::Contains(testing::Field(&LayerCycles::macs, kWidth * kWidth)));

  const std::string written = folder.path / "net.tflite";
  Options quantising = options;
  quantising.all_on_npu = false;
  const auto quantised = std::get<WrittenModel>(quantize(path, written, quantising).result);
  EXPECT_EQ(quantised.bytes, std::ssize(read_file(written)));
  const auto diagnosis = std::get<DiagnosisResult>(diagnose(path, quantising).result);
  EXPECT_NEAR(diagnosis.accuracy.at(0).sqnr_db, quantised.summary.accuracy.at(0).sqnr_db, 1);

  quantising.target.clear();
  const auto rows = std::get<std::vector<Standing>>(
      compare(path, {"cpu", "ethos-u55-128"}, {}, quantising).result);
  EXPECT_EQ(rows.at(1).target, "ethos-u55-128");
  EXPECT_GT(rows.at(1).sqnr_db.value(), 30);
}

TEST(TargetInfo, SaysWhetherWeCompileForIt) {
  EXPECT_TRUE(tensorglass::target_info("ethos-u55-128").has_npu);
  EXPECT_FALSE(tensorglass::target_info("android-nnapi").has_npu);
  EXPECT_FALSE(tensorglass::target_info("cpu").has_npu);
}

}  // namespace
}  // namespace tg
