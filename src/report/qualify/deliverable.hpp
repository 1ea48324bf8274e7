#pragma once

#include "base/file.hpp"
#include "qualify/qualify.hpp"
#include "tensorglass/report.hpp"

// The files that `qualify` writes for each of its analyses.
namespace tg::report {

struct Deliverable {
  qualify::Verdict verdict;
  /// The first file gives the deliverable its name. Paths are within the output folder.
  std::vector<OutputFile> files;

  Deliverable& add_file(std::string name, std::string_view text);
};

/// What is being qualified, for the head of each file.
struct Subject {
  std::string file;
  std::string target;

  /// A sentence that says that all figures are simulated.
  std::string basis() const;
};

Deliverable tensor_files(const Subject& subject, const qualify::TensorVerdict& tensors);
Deliverable mapping_file(const Subject& subject, const qualify::Mapping& mapping);
Deliverable dma_files(const Subject& subject, const profile::Profile& profile,
                      const qualify::Dma& dma, const qualify::Criteria& limits);
Deliverable handshake_file(const Subject& subject, const qualify::Handshake& handshake);
Deliverable timing_file(const Subject& subject, const runtime::History& history,
                        const qualify::Verdict& timing);
Deliverable stress_file(const Subject& subject, const runtime::Scenario& scenario,
                        const runtime::History& history, const qualify::Stress& stress);

tensorglass::Report qualification_report(const Subject& subject, const std::string& folder,
                                         const std::vector<Deliverable>& deliverables);

}  // namespace tg::report
