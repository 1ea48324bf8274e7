#pragma once

#include <set>

#include "devices/simulated/simulate.hpp"
#include "profile/bandwidth.hpp"
#include "qualify/check.hpp"
#include "qualify/contract.hpp"
#include "qualify/limits.hpp"
#include "qualify/numerics.hpp"

// The six analyses of `qualify`. Each profile is that of a package with at least one NPU call, and
// each history is judged by its first client, which has at least one inference.
namespace tg::qualify {

using profile::Profile;

/// The memory that the board has, as far as that is known.
struct Sizes {
  std::optional<int64_t> sram_bytes;
  std::optional<int64_t> arena_bytes;  ///< This size is for the planned tensors alone.
  std::optional<int64_t> flash_bytes;
  int64_t stored_bytes = 0;  ///< What the model takes of the flash.
};

struct TensorVerdict : Verdict {
  Contract contract;
  std::vector<std::string> changes;  ///< How the build departs from the saved contract.
  std::optional<Contract> remedy;    ///< A contract that would cure a lack of room or a conflict.
};
TensorVerdict check_tensors(const Profile& profile, const Sizes& sizes,
                            const std::optional<Contract>& saved, const Criteria& limits);

/// What the layers of a package are compared with.
struct Origin {
  /// The model as its file has it, and as it was given to the compiler. Both may be missing.
  const Graph* source = nullptr;
  const Graph* reference = nullptr;
  /// Why the decoded programs fail the strict checks, unless empty.
  std::string refusal;
  /// If the board's CPU runs a file, these lines say why it cannot run some of its layers.
  std::optional<std::vector<std::string>> host_obstacles;
  std::optional<Numerics> numerics;
  /// The SQNR of the reference against the float model, if that has been measured.
  std::optional<double> source_sqnr_db;
};
/// What the package does for one operator of the source.
struct Operator {
  std::string name;
  std::string type;
  std::string place;         ///< Where the operator runs, or what has become of it.
  std::string instructions;  ///< The instructions' numbers, such as "3-5, 9".
  std::optional<double> cycles;
  std::set<std::string_view> units;
  std::string verdict;  ///< How the operator's result compares with the reference's.
};
struct Mapping : Verdict {
  std::vector<Operator> operators;
};
Mapping check_mapping(const Profile& profile, const Origin& origin, const Criteria& limits);

/// The busiest window of one memory.
struct Peak {
  profile::Bandwidth::Span span;
  double percent = 0;
};
struct Dma : Verdict {
  profile::Bandwidth bandwidth;
  std::vector<Peak> peaks;  ///< There is one for each of the profile's memories.
};
Dma check_dma(const Profile& profile, const Criteria& limits);

struct Handshake : Verdict {
  /// The Probe::readings of each check.
  std::vector<std::vector<std::vector<std::string>>> readings;
};
Handshake check_handshake(const Profile& profile, ThreadPool& pool, const Criteria& limits);

/// A part of an inference's latency.
struct Stage {
  const char* key;  ///< The stage's name in JSON.
  const char* name;
  double tensorglass::Inference::* part;
  const char* remedy;  ///< What helps if this stage takes the most, or varies the most.
};
std::span<const Stage> stages();
std::vector<double> times_of(const runtime::History& history,
                             double tensorglass::Inference::* part);
Verdict check_timing(const runtime::History& history, const Criteria& limits);

/// Scores against labels, in percentage points.
struct Scores {
  std::string metric;
  double undisturbed = 0;
  double stressed = 0;
};
struct Stress : Verdict {
  Scores scores;
  std::map<std::string, int64_t> error_codes;  ///< How many inferences met each error.
};
/// Also names a fault that was recovered from. The code is empty if nothing went wrong.
std::string error_code(const runtime::ClientHistory::Entry& entry);
Stress check_stress(const runtime::History& history, const std::optional<Scores>& labelled,
                    const Criteria& limits);

}  // namespace tg::qualify
