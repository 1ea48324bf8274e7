#pragma once

#include "profile/summary.hpp"
#include "report/document.hpp"
#include "report/table.hpp"
#include "tensorglass/report.hpp"

namespace tg::report {

using profile::VendorSummary;

/// Adds rows of a label and a value.
void add_rows(Table& table, const VendorSummary& summary);
/// An object, for a report's field "vendor".
Json json_of(const VendorSummary& summary);

/// Each field of a vendor profile with its source; for other targets, their file.
tensorglass::Report target_report(const Target& target);

}  // namespace tg::report
