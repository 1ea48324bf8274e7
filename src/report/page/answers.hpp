#pragma once

#include "profile/findings.hpp"
#include "profile/layer_errors.hpp"
#include "profile/network.hpp"
#include "report/comparison.hpp"

// The first screen of a report.
namespace tg::report::page {

using profile::LayerError;
using profile::Network;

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
  const profile::LayerErrors* errors = nullptr;
  std::vector<profile::Finding> findings;
  const quant::Diagnosis* diagnosis = nullptr;
  const Json* printed = nullptr;  ///< What the document adds to; if null, the summary's JSON.
  std::string diagnosed_on;       ///< The samples' name.
};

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
  std::string detail;  ///< What a page adds to the advice, and the terminal leaves out.

  std::string all_advice() const {
    return advice + (advice.empty() || detail.empty() ? "" : " ") + detail;
  }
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
