#pragma once

#include "backends/vendor/forecast.hpp"
#include "report/document.hpp"
#include "report/table.hpp"
#include "tensorglass/report.hpp"

namespace tg::report {

struct Summary;

/// What is expected of a vendor's toolchain, and how to go on.
struct VendorSummary {
  vendors::Forecast forecast;
  std::string checked_against;
  /// Empty unless the toolchain's file was written.
  std::string file;
  std::string next_command;
};

/// Puts the forecast for `graph` in the place of the summary's layers.
void add_forecast(Summary& summary, const Graph& graph, const Target& target);

/// Rows of a label and a value.
void add_rows(Table& table, const VendorSummary& summary);
/// An object, for a report's field "vendor".
Json json_of(const VendorSummary& summary);

/// Each field of a vendor profile with its source; for other targets, their file.
tensorglass::Report target_report(const Target& target);

}  // namespace tg::report
