#pragma once

#include "report/page/deployment.hpp"

// The first screen of a report.
namespace tg::report::page {

struct Answer {
  enum class Status : uint8_t { Good, Warning, Bad, Plain };

  std::string_view id;
  std::string_view question;
  Status status = Status::Plain;
  std::string headline;
  std::string detail;
  std::string_view basis;  ///< "simulated", "estimated", or empty where there is no figure.
  std::vector<int> nodes;
};
inline constexpr const char* kStatusNames[] = {"good", "warning", "bad", "plain"};

struct NextStep {
  std::string what;
  std::string advice;  ///< Commands and flags are in backquotes.
  std::vector<int> nodes;
};

struct FirstScreen {
  std::vector<Answer> answers;
  std::vector<NextStep> steps;  ///< The most pressing first.
};

/// By entry of the network; null where none was measured.
using ErrorsByNode = std::vector<const LayerError*>;

FirstScreen first_screen(const PageSubject& subject, const Network& network,
                         const ErrorsByNode& errors);
FirstScreen first_screen(const std::vector<Standing>& rows);

/// A page that needs no other file, for a document in JSON.
std::string html_page(const std::string& title, const FirstScreen& screen, std::string_view json);

}  // namespace tg::report::page
