#pragma once

#include <filesystem>

#include "graph/tensor.hpp"
#include "tensorglass/session.hpp"

namespace tg {

/// A folder that goes when this does.
struct TemporaryFolder {
  TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  ~TemporaryFolder() { std::filesystem::remove_all(path); }

  /// Gives the file's path.
  std::string write(const std::string& name, std::string_view contents) const;

  std::filesystem::path path;
};

/// A small float network with weights from a seed, compiled into a package: convolutions "a", "b"
/// and "c", and the sum of the first and the last. With "b" on the CPU, it has two NPU calls, and
/// a tensor that stays in the arena between them.
class Deployed {
 public:
  static constexpr size_t kSamples = 4;

  explicit Deployed(tensorglass::Options options, unsigned seed = 0, int64_t side = 8);

  /// Runs one of the samples, and adds a test failure if the inference is done and exact, but its
  /// output is not that of `tensorglass run`. It allocates nothing.
  tensorglass::Inference check(tensorglass::Session& session, size_t sample, Bytes& output,
                               const tensorglass::RunLimits& limits = {}) const;
  tensorglass::Inference check(tensorglass::Session& session, size_t sample = 0,
                               const tensorglass::RunLimits& limits = {}) const;

  TemporaryFolder folder;
  std::string package = folder.path / "model.tgx";
  std::vector<Tensor> inputs;
  std::vector<Bytes> outputs;
};

/// All on the NPU but for "b".
tensorglass::Options two_calls(const std::string& target = "ethos-u55-128");

}  // namespace tg
