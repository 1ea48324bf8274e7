#include <gtest/gtest.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <regex>

namespace tg {
namespace {

namespace fs = std::filesystem;

const fs::path kRoot = SOURCE_DIR;

std::vector<std::string> lines_of(const fs::path& path) {
  std::ifstream file(path);
  std::vector<std::string> lines;
  for (std::string line; std::getline(file, line);) lines.push_back(line);
  return lines;
}

/// Requires that each `#include "folder/..."` below `start` names one of `allowed`, and counts
/// them.
int check_includes(const fs::path& start, const std::vector<std::string>& allowed) {
  constexpr std::string_view kInclude = "#include \"";
  int seen = 0;
  for (const auto& entry : fs::recursive_directory_iterator(start)) {
    if (!entry.is_regular_file()) continue;
    for (const std::string& line : lines_of(entry.path())) {
      const size_t slash = line.find('/');
      if (!line.starts_with(kInclude) || slash == std::string::npos) continue;
      const std::string folder = line.substr(kInclude.size(), slash - kInclude.size());
      EXPECT_NE(std::find(allowed.begin(), allowed.end(), folder), allowed.end())
          << entry.path() << ": " << line;
      ++seen;
    }
  }
  return seen;
}

TEST(Layers, AFolderIncludesOnlyThoseAboveIt) {
  std::vector<std::string> allowed{"tensorglass"};
  for (const std::string& layer : lines_of(kRoot / "src/layers.txt")) {
    allowed.push_back(layer);
    if (fs::exists(kRoot / "src" / layer)) {
      EXPECT_GT(check_includes(kRoot / "src" / layer, allowed), 0) << layer;
    }
  }
  for (const auto& entry : fs::directory_iterator(kRoot / "src")) {
    const bool is_listed =
        std::find(allowed.begin(), allowed.end(), entry.path().filename()) != allowed.end();
    EXPECT_TRUE(is_listed || !entry.is_directory()) << entry.path() << " is not in src/layers.txt";
  }
}

TEST(Layers, GenericFoldersNameNoChipFirmwareOrVendor) {
  const std::regex names(
      R"(ethos|vela|\bu[568]5\b|cortex|corstone|\barm\b|tflite|tflm|litert|executorch|zephyr|nxp|)"
      R"(alif\b|himax|renesas|qualcomm|hexagon|mediatek|rockchip|huawei|\bintel\b|\bamd\b|\bapple\b)",
      std::regex::icase);
  EXPECT_TRUE(std::regex_search("// as on an Ethos-U", names));
  for (const char* folder : {"npu", "compiler", "quant", "runtime", "profile"}) {
    int lines = 0;
    for (const auto& entry : fs::recursive_directory_iterator(kRoot / "src" / folder)) {
      if (!entry.is_regular_file()) continue;
      for (const std::string& line : lines_of(entry.path())) {
        EXPECT_FALSE(std::regex_search(line, names)) << entry.path() << ": " << line;
        ++lines;
      }
    }
    EXPECT_GT(lines, 0) << folder;
  }
}

TEST(Layers, TheCommandLineAndThePublicHeadersUseOnlyThePublicApi) {
  EXPECT_GT(check_includes(kRoot / "cli", {"tensorglass"}), 0);
  EXPECT_GT(check_includes(kRoot / "include", {"tensorglass"}), 0);
  EXPECT_GT(check_includes(kRoot / "python/binding", {"tensorglass"}), 0);
  EXPECT_GT(
      check_includes(kRoot / "integrations", {"tensorglass", "common", "litert", "onnxruntime"}),
      0);
}

}  // namespace
}  // namespace tg
