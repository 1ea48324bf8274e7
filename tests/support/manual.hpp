#pragma once

#include <gtest/gtest.h>

#include <cstdlib>
#include <fstream>
#include <sstream>

namespace tg {

/// `path` starts at the root of the source tree.
inline std::string source_text(const std::string& path) {
  std::stringstream text;
  text << std::ifstream(SOURCE_DIR "/" + path).rdbuf();
  return text.str();
}

/// Expects that the file has this text. With UPDATE_DOCS=1 in the environment, it writes the text.
inline void expect_generated(const std::string& path, const std::string& wanted) {
  if (std::getenv("UPDATE_DOCS")) std::ofstream(SOURCE_DIR "/" + path) << wanted;
  EXPECT_EQ(source_text(path), wanted) << "run this test with UPDATE_DOCS=1";
}

/// Gives the text as a cell of a Markdown table can hold it.
inline std::string table_cell(const std::string& text) {
  std::string cell;
  for (const char c : text) cell += c == '|' ? "\\|" : std::string(1, c == '\n' ? ' ' : c);
  return cell;
}

}  // namespace tg
