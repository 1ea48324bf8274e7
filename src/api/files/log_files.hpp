#pragma once

#include "observed/evidence.hpp"
#include "tensorglass/tensorglass.hpp"

namespace tg::api {

/// A board's log. Its errors and notes name the file.
class LogFile {
 public:
  /// `options` must outlive it.
  LogFile(std::string path, const tensorglass::Options& options);

  /// `profile` is that of the graph `compiled`. It may be called once.
  observed::Evidence evidence_for(const profile::Profile& profile, const Graph& compiled);

 private:
  std::string path_;
  const tensorglass::Options& options_;
  observed::Log log_;
};

}  // namespace tg::api
