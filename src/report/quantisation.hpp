#pragma once

#include "profile/summary.hpp"
#include "quant/diagnose/diagnose.hpp"
#include "report/document.hpp"
#include "report/table.hpp"
#include "tensorglass/report.hpp"

namespace tg::report {

using profile::LayerRow;
using profile::MemoryUse;
using profile::Summary;
using quant::Fidelity;
using quant::QuantisationSummary;

std::vector<Table> tables(const QuantisationSummary& summary);
/// Gives the object for a report's field "quantisation".
Json json_of(const QuantisationSummary& summary);

Json json_of(const std::string& file, const quant::Diagnosis& diagnosis);
/// `judged_on` names the samples.
tensorglass::Report diagnosis_report(const std::string& file, const quant::Diagnosis& diagnosis,
                                     const std::string& judged_on);

}  // namespace tg::report
