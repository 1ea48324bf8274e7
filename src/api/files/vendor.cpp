#include "api/files/vendor.hpp"

#include <filesystem>

#include "backends/vendor/file_form.hpp"
#include "backends/vendor/fitting.hpp"
#include "pipeline/standard_file.hpp"

namespace tg::api {
namespace {

void add_next_command(const Built& built, const std::string& path, profile::Summary& summary) {
  if (!summary.vendor) return;
  summary.vendor->file = path;
  summary.vendor->next_command = vendors::next_command(*built.package().target.vendor, path);
}

}  // namespace

void require_vendors_format(const Options& options, quant::Dialect dialect,
                            const std::string& path) {
  if (options.target.empty()) return;
  const Target target = load_target(options.target);
  if (!target.vendor || vendors::dialect_of(*target.vendor) == dialect) return;
  bad_input("{}: end the name in .{}, which is what the toolchain of {} takes", printable(path),
            word_for(target.vendor->format), printable(target.name));
}

Bytes vendor_file(const Built& built) {
  return pipeline::vendor_file(built.package().graph, *built.package().target.vendor,
                               storage_of(built));
}

std::vector<OutputFile> vendor_files(const Built& built, const std::string& folder,
                                     profile::Summary& summary) {
  const std::string name = vendors::file_name(*built.package().target.vendor);
  add_next_command(built, std::filesystem::path(folder) / name, summary);
  std::vector<OutputFile> files;
  files.push_back({name, vendor_file(built)});
  return files;
}

profile::Summary summary_of_written(const Built& built, const std::string& path) {
  profile::Summary summary = summarise(built);
  add_next_command(built, path, summary);
  return summary;
}

}  // namespace tg::api
