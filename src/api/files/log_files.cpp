#include "api/files/log_files.hpp"

#include "base/error.hpp"
#include "base/file.hpp"
#include "base/text.hpp"

namespace tg::api {

LogFile::LogFile(std::string path, const tensorglass::Options& options)
    : path_(std::move(path)), options_(options) {
  const MappedFile file(path_, observed::kMaxLogBytes);
  log_ = in_context([&] { return printable(path_); },
                    [&] { return observed::read_log(file.bytes()); });
}

observed::Evidence LogFile::evidence_for(const profile::Profile& profile, const Graph& compiled) {
  observed::Evidence evidence =
      in_context([&] { return printable(path_); },
                 [&] { return observed::match(std::move(log_), profile, compiled); });
  for (const std::string& note : evidence.notes) {
    if (options_.note) options_.note(fmt::format("{}: {}", printable(path_), note));
  }
  return evidence;
}

}  // namespace tg::api
