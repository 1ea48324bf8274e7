#pragma once

#include "compiler/deployment.hpp"
#include "deploy/c/translate.hpp"

namespace tg::probe {

struct Sources {
  /// What model.c must end with, since its layers and constants are its own.
  std::string hooks;
  std::vector<OutputFile> files;
};

/// Writes model_probe.c and model_probe.h, whose tables firmware/tg_probe.h works through.
Sources write_sources(const FirmwareSources& sources, const c::Translation& code);

}  // namespace tg::probe
