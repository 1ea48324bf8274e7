#pragma once

#include "profile/summary.hpp"
#include "report/document.hpp"
#include "report/table.hpp"
#include "tensorglass/report.hpp"

namespace tg::report {

using profile::VendorSummary;

/// Adds rows of a label and a value.
void add_rows(Table& table, const VendorSummary& summary);
/// Gives the object for a report's field "vendor".
Json json_of(const VendorSummary& summary);

/// Shows each field of a vendor profile with its source, or any other target's file.
tensorglass::Report target_report(const Target& target);

}  // namespace tg::report
