#pragma once

#include "tensorglass/tensorglass.hpp"

#pragma GCC visibility push(default)

// The three steps of compare(), for those who spread its rows over threads or machines.
namespace tensorglass {

struct ComparisonRow {
  std::string target;
  /// These settings replace those of the options, and include them.
  std::vector<std::string> settings;
  bool has_page = false;  ///< The row's own report goes into the comparison's page.
};

std::vector<ComparisonRow> comparison_rows(const std::vector<std::string>& target_names,
                                           const std::vector<Sweep>& sweeps,
                                           const Options& options);

struct RowResult {
  std::string release;  ///< join_rows() takes only the rows of its own release.
  Standing standing;
  ErrorKind failure = ErrorKind::Fault;  ///< The kind of the standing's failure, if it has one.
  JsonValue report;                      ///< The row's own report, if the page shows that.
  std::vector<std::string> inputs;       ///< The page must not replace these files.
};

/// Computes one row, which is the long step, and writes no file. If the target cannot take the
/// model, the standing says why.
RowResult compare_row(const std::string& model_path, const ComparisonRow& row,
                      const Options& options);

/// `model_name` is only shown.
Report join_rows(const std::string& model_name, const std::vector<RowResult>& results,
                 const Options& options);

}  // namespace tensorglass

#pragma GCC visibility pop
