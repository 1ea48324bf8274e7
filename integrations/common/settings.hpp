#pragma once

#include "tensorglass/tensorglass.hpp"

namespace tensorglass::hosts {

/// The options that the user has given the plugin. docs/guides/hosts.md lists the keys.
struct Settings {
  /// Refuses, with an Error, an unknown key, value or target.
  explicit Settings(const std::vector<std::pair<std::string, std::string>>& given);

  Options options;
  std::vector<std::string> on_host;  ///< Names of nodes, or of their outputs.
  std::string report_folder;
};

}  // namespace tensorglass::hosts
