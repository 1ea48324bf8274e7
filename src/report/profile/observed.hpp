#pragma once

#include "report/document.hpp"
#include "tensorglass/report.hpp"

// What `profile --observed` and `fit` say about a board's logs.
namespace tg::report {

Json json_of(const tensorglass::ObservedResult& observed);
std::string observed_text(const tensorglass::ObservedResult& observed, bool lists_layers);

tensorglass::Report fit_report(const tensorglass::FitResult& result,
                               const std::string& output_path);

/// Puts comments before the text of a fitted target, which say how well each figure is known.
std::string fitted_target_text(const tensorglass::FitResult& result, const std::string& target);

}  // namespace tg::report
