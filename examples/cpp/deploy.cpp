// deploy MODEL SAMPLES FOLDER: compiles a model, and runs it on an NPU whose bus fails once.
#include <cstdio>
#include <tensorglass/session.hpp>

int main(int argc, char** argv) try {
  if (argc != 4) return std::fputs("usage: deploy MODEL SAMPLES FOLDER\n", stderr), 2;
  tensorglass::Options options;
  options.target = "ethos-u55-128";
  options.calibration_path = argv[2];
  std::fputs(tensorglass::compile(argv[1], argv[3], options).text.c_str(), stdout);

  tensorglass::SessionOptions sharing;
  sharing.device = std::make_shared<tensorglass::Device>(options.target);
  tensorglass::Session session(std::string(argv[3]) + "/model.tgx", {}, sharing);
  const std::vector<std::byte> zeros(session.signature().inputs.at(0).bytes);
  std::vector<std::byte> scores(session.signature().outputs.at(0).bytes);
  const tensorglass::Input input{zeros.data(), zeros.size()};
  const tensorglass::Output output{scores.data(), scores.size()};

  sharing.device->inject("bus_stall");
  const tensorglass::Inference how = session.run({&input, 1}, {&output, 1});
  std::printf("%s after a %s, in %.3f simulated ms\n", name(how.outcome), name(how.error),
              how.latency_ms);
  return 0;
} catch (const tensorglass::Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
