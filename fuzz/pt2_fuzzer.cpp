// Reads a .pt2 file. A zip archive's checksums would stop nearly every mutation, so an input is the
// program's JSON, a line end and the weights' JSON, and the fuzzer packs those with weights of
// ones.
#include <fmt/format.h>

#include <algorithm>

#include "base/error.hpp"
#include "data/zip.hpp"
#include "formats/torch/reader.hpp"

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace tg;
  constexpr int kWeights = 12;
  constexpr size_t kWeightBytes = 1024;
  const uint8_t* line_end = std::find(data, data + size, '\n');
  std::vector<std::pair<std::string, Bytes>> files{
      {"m/models/model.json", Bytes(data, line_end)},
      {"m/data/weights/model_weights_config.json", Bytes(line_end, data + size)}};
  for (int i = 0; i < kWeights; ++i)
    files.emplace_back(fmt::format("m/data/weights/weight_{}", i), Bytes(kWeightBytes, 1));
  try {
    torch::read(write_zip(files));
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::Internal) throw;
  }
  return 0;
}
