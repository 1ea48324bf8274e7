// A whole deployment in one folder. Its board reads the text form of the graph.
#include "compiler/deployment.hpp"

#include <gmock/gmock.h>

#include <filesystem>

#include "formats/tflite/writer.hpp"
#include "graph/text.hpp"
#include "target/backend.hpp"
#include "tensorglass/tensorglass.hpp"

namespace tg::toy {
namespace {

constexpr int64_t kOwnBytes = 5000;

class ToyDeployment final : public Deployment {
 public:
  ToyDeployment() : Deployment({.model_file = "model.txt", .interpreter = "ToyOS"}) {}

  int64_t interpreter_bytes(const Graph&) const override { return kOwnBytes; }
  Bytes write_model(const Graph& board) const override {
    const std::string text = to_text(board, blobs_);
    return {text.begin(), text.end()};
  }
  Graph read_model(ByteSpan file) const override {
    return parse_graph(as_text(file), [&](int64_t number) { return blobs_.all().at(number); });
  }
  std::vector<OutputFile> sources(const FirmwareSources& from) const override {
    return {{"model.h", {from.prefix.begin(), from.prefix.end()}}};
  }

 private:
  mutable Blobs blobs_;
};

TEST(ToyDeployment, CostsMemoryAndWritesItsFilesOnceItIsInTheCatalogue) {
  static const ToyDeployment kToy;
  add_deployment("toy", "ethos-u", kToy);

  const std::filesystem::path folder = testing::TempDir() + "/toy_deployment";
  std::filesystem::remove_all(folder);
  tensorglass::Options options;
  options.target = "ethos-u55-128";
  options.settings = {"host.runtime=toy"};
  options.all_on_npu = true;
  options.models["relu.tflite"] = std::make_shared<Bytes>(tflite::write(parse_graph(R"(
input %x: int8[64] scale=[1] zero_point=[0]
%y: int8[64] scale=[1] zero_point=[0] = Clamp(%x) min=0
output %y
)")));
  tensorglass::compile("relu.tflite", folder, options);
  EXPECT_THAT(std::string(as_text(read_file(folder / "model.txt"))), testing::HasSubstr("NpuCall"));
  EXPECT_EQ(as_text(read_file(folder / "model.h")), options.symbol_prefix);
  EXPECT_FALSE(std::filesystem::exists(folder / "model.tflite"));

  options.sram_bytes = kOwnBytes;
  EXPECT_THAT([&] { tensorglass::compile("relu.tflite", folder, options); },
              testing::ThrowsMessage<tensorglass::Error>(testing::HasSubstr("the rest for ToyOS")));
}

}  // namespace
}  // namespace tg::toy
