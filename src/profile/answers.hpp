#pragma once

#include "profile/findings.hpp"
#include "profile/layer_errors.hpp"
#include "profile/network.hpp"
#include "profile/standing.hpp"
#include "quant/diagnose/diagnose.hpp"

// The verdicts on a model, and what to try next, with which every report starts.
namespace tg::profile {

/// All that is known of one model on one target. It owns none of it.
struct Subject {
  const Summary& summary;
  const Target& target;
  /// The graph whose nodes are the summary's layers. It is null for a file that came compiled.
  const Graph* source = nullptr;
  const Profile* profile = nullptr;
  quant::Fidelity fidelity;
  /// The memory limits are the user's, or else the target's.
  std::optional<int64_t> sram_bytes;
  std::optional<int64_t> flash_bytes;
  std::string misfit;  ///< Why the model does not compile for the target, unless empty.
  std::vector<Finding> findings;
  const quant::Diagnosis* diagnosis = nullptr;
  std::string diagnosed_on;  ///< The name of the diagnosis's samples.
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

struct NextStep {
  std::string what;
  std::string advice;  ///< Commands and flags are in backquotes.
  std::vector<int> nodes;
  std::string detail;  ///< Further advice, such as what has not been tried.

  std::string all_advice() const {
    return advice + (advice.empty() || detail.empty() ? "" : " ") + detail;
  }
};

struct FirstScreen {
  std::vector<Answer> answers;
  std::vector<NextStep> steps;  ///< The most pressing step comes first.
};

/// The error of each entry of the network, or null where none was measured.
using ErrorsByNode = std::vector<const LayerError*>;

FirstScreen first_screen(const Subject& subject, const Network& network,
                         const ErrorsByNode& errors);
FirstScreen first_screen(const std::vector<Standing>& rows);

}  // namespace tg::profile
