#pragma once

#include "profile/answers.hpp"
#include "report/quantisation.hpp"
#include "report/vendor.hpp"

namespace tg::report {

/// What `inspect` prints. The layers come first, so that the verdict is what stays in view.
std::vector<Table> tables(const Summary& summary);

/// What `compile` prints: the verdicts, the figures and what to try next, on one screen. With
/// `lists_layers`, every layer and the gain of each scheduling technique follow.
std::vector<Table> compile_tables(const Summary& summary, const profile::FirstScreen& screen,
                                  bool lists_layers);

}  // namespace tg::report
