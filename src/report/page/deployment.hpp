#pragma once

#include "report/comparison.hpp"
#include "report/page/layer_errors.hpp"
#include "report/page/network.hpp"

// What report.json and report.html say. docs/reference/results.md describes both.
namespace tg::report::page {

/// All that is known of one model on one target. It owns none of it.
struct PageSubject {
  std::string_view command;
  const Summary& summary;
  const Target& target;
  /// What the summary's layers are the nodes of; null for a file that came compiled.
  const Graph* source = nullptr;
  const profile::Profile* profile = nullptr;
  Fidelity fidelity;
  /// What the user allows, or else the target has.
  std::optional<int64_t> sram_bytes;
  std::optional<int64_t> flash_bytes;
  std::string misfit;  ///< Why it does not compile for the target, unless empty.
  const LayerErrors* errors = nullptr;
  const quant::Diagnosis* diagnosis = nullptr;
  const Json* printed = nullptr;  ///< What the document adds to; if null, the summary's JSON.
  std::string diagnosed_on;       ///< The samples' name.
};

struct Page {
  std::shared_ptr<const Json> json;
  std::string html;
};

Page deployment_page(const PageSubject& subject);

/// `reports` has, for each of the first rows, the JSON of its deployment_page() or null.
Page comparison_page(const std::string& file, const std::vector<Standing>& rows,
                     const std::vector<Json>& reports);

}  // namespace tg::report::page
