#pragma once

#include <string>
#include <string_view>

namespace tg {

/// The target file for one system of a Vela configuration file. The names are those that Vela's
/// flags take; a section's may be empty if the file has only one of its kind.
std::string target_from_vela_ini(std::string_view text, const std::string& accelerator,
                                 const std::string& system_config, const std::string& memory_mode);

}  // namespace tg
