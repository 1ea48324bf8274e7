#include "support/deployment.hpp"

#include <gtest/gtest.h>
#include <unistd.h>

#include "base/file.hpp"
#include "data/samples/arrays.hpp"
#include "devices/simulated/executor.hpp"
#include "formats/tflite/writer.hpp"
#include "graph/ops/binary.hpp"
#include "graph/ops/conv.hpp"
#include "runtime/npu_call.hpp"
#include "support/graphs.hpp"

namespace tg {
namespace {

constexpr int64_t kChannels = 8;

Graph network(std::mt19937& random, int64_t side) {
  Graph graph;
  const auto convolve = [&](ValueId x, const std::string& name) {
    ops::Conv conv;
    conv.window.y = conv.window.x = {.pad_before = 1, .pad_after = 1};
    const Tensor weights = random_floats({kChannels, 3, 3, kChannels}, random);
    return graph.add_node(conv, {x, graph.add_constant(name + "/w", weights)}, name);
  };
  const ValueId a = convolve(graph.add_input("x", {DType::F32, {1, side, side, kChannels}}), "a");
  const ValueId c = convolve(convolve(a, "b"), "c");
  ops::Binary add;
  add.kind = ops::Binary::Kind::Add;
  graph.outputs = {graph.add_node(add, {a, c}, "sum")};
  return graph;
}

}  // namespace

TemporaryFolder::TemporaryFolder() {
  static int count = 0;
  path = std::filesystem::temp_directory_path() /
         ("tensorglass-" + std::to_string(getpid()) + "-" + std::to_string(count++));
  std::filesystem::create_directories(path);
}

std::string TemporaryFolder::write(const std::string& name, std::string_view contents) const {
  write_files({{path / name, {contents.begin(), contents.end()}}});
  return path / name;
}

Deployed::Deployed(tensorglass::Options options, unsigned seed, int64_t side) {
  std::mt19937 random(seed);
  const std::string model =
      folder.write("source.tflite", as_text(tflite::write(network(random, side))));
  const Tensor samples = random_floats({8, side, side, kChannels}, random);
  options.calibration_path = folder.write("samples.npz", as_text(npz_bytes({{"x", samples}})));
  options.quantising.plain = !options.quantising.activations.ends_with("float16");
  options.threads = 1;
  tensorglass::compile(model, folder.path, options);
  ThreadPool pool(1);
  cpu::Executor executor = make_executor(open_file(package, {}).package, pool);
  for (size_t i = 0; i < kSamples; ++i) {
    const Tensor& input = inputs.emplace_back(random_floats({1, side, side, kChannels}, random));
    outputs.push_back(*executor.run({&input, 1})[0].storage);
  }
}

tensorglass::Inference Deployed::check(tensorglass::Session& session, size_t sample, Bytes& output,
                                       const tensorglass::RunLimits& limits) const {
  output.assign(outputs[sample].size(), 0);
  const tensorglass::Input from{inputs[sample].bytes().data(), inputs[sample].bytes().size()};
  const tensorglass::Output to{output.data(), output.size()};
  const tensorglass::Inference record = session.run({&from, 1}, {&to, 1}, limits);
  if (record.is_exact && output != outputs[sample])
    ADD_FAILURE() << "wrong output on " << record.plan;
  return record;
}

tensorglass::Inference Deployed::check(tensorglass::Session& session, size_t sample,
                                       const tensorglass::RunLimits& limits) const {
  Bytes output;
  return check(session, sample, output, limits);
}

tensorglass::Options two_calls(const std::string& target) {
  return {.target = target, .all_on_npu = true, .on_cpu = {"b"}};
}

}  // namespace tg
