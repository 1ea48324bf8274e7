#pragma once

#include "profile/answers.hpp"
#include "report/comparison.hpp"

// What report.json and report.html say. docs/reference/results.md describes both.
namespace tg::report::page {

using profile::Answer;
using profile::FirstScreen;
using profile::NextStep;

struct PageSubject : profile::Subject {
  std::string_view command;
  const profile::LayerErrors* errors = nullptr;
  const Json* printed = nullptr;  ///< The page adds to this document, or else to the summary's.
  const tensorglass::ObservedResult* observed = nullptr;
};

struct Page {
  std::shared_ptr<const Json> json;
  std::string html;
  FirstScreen screen;
};

Page deployment_page(const PageSubject& subject);

/// `reports` has, for each of the first rows, the JSON of its deployment_page() or null.
Page comparison_page(const std::string& file, const std::vector<Standing>& rows,
                     const std::vector<Json>& reports);

/// Gives a page that needs no other file, and that shows the document `json`.
std::string html_page(const std::string& title, const FirstScreen& screen, std::string_view json);

}  // namespace tg::report::page
