#pragma once

#include "tensorglass/tensorglass.hpp"

#pragma GCC visibility push(default)

// The three steps of compare(), for those who spread its rows over threads or machines.
namespace tensorglass {

struct ComparisonRow {
  std::string target;
  std::vector<std::string> settings;  ///< In place of the options' own, which are among them.
  bool has_page = false;              ///< Its own report goes into the comparison's page.
};

std::vector<ComparisonRow> comparison_rows(const std::vector<std::string>& target_names,
                                           const std::vector<Sweep>& sweeps,
                                           const Options& options);

/// The long step. It writes no file. The result is text that only this release's join_rows() reads;
/// it also holds the error, if the target cannot take the model.
std::string compare_row(const std::string& model_path, const ComparisonRow& row,
                        const Options& options);

/// `model_name` is only shown.
Report join_rows(const std::string& model_name, const std::vector<std::string>& results,
                 const Options& options);

}  // namespace tensorglass

#pragma GCC visibility pop
