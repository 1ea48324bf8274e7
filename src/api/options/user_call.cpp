#include "api/options/user_call.hpp"

#include <filesystem>

#include "api/options/option_table.hpp"
#include "base/text.hpp"
#include "data/samples/file_list.hpp"

namespace tg::api {
namespace {

thread_local UserCall* threads_call = nullptr;

/// A session reads its files again for each shape, and a cache hashes them before it compiles them.
InputFiles::Mode mode_for(Verb verb, const tensorglass::Options& options) {
  return verb == Verb::Session || !options.cache_folder.empty() ? InputFiles::Mode::Keep
                                                                : InputFiles::Mode::Watch;
}

}  // namespace

std::shared_ptr<InputFiles> input_files(const tensorglass::Options& options,
                                        InputFiles::Mode mode) {
  auto files = std::make_shared<InputFiles>(mode);
  for (const auto& [name, contents] : options.models) files->lend(name, contents);
  return files;
}

UserCall::UserCall(Verb verb, const tensorglass::Options& options, Has has)
    : verb_(verb),
      options_(options),
      has_(has),
      inputs_(input_files(options, mode_for(verb, options))),
      reading_(*inputs_),
      outer_(threads_call) {
  refuse_idle_options(verb, options, lacks_of(options, has.input));
  threads_call = this;
}

UserCall::~UserCall() { threads_call = outer_; }

void UserCall::has_opened(Lacks file, const Target& target) {
  UserCall* call = threads_call;
  if (!call || (call->known_ & fact::kSource)) return;
  call->known_ |= fact::kSource;
  file.unless(call->has_.source || (file.bits & fact::kUncompiled) == 0, fact::kSource);
  refuse_idle_options(call->verb_, call->options_,
                      {file.bits | lacks_of(target, call->options_).bits});
}

void UserCall::learn(uint32_t fact, bool holds) {
  UserCall* call = threads_call;
  if (!call || (call->known_ & fact)) return;
  call->known_ |= fact;
  if (!holds) refuse_idle_options(call->verb_, call->options_, {fact});
}

void refuse_idle_options(std::span<const Target> targets, const tensorglass::Options& options) {
  uint32_t all_lack = ~0U;
  for (const Target& target : targets) all_lack &= lacks_of(target, options).bits;
  refuse_idle_options(Verb::Compare, options, {all_lack | lacks_of(options, false).bits});
}

std::vector<std::string> files_named_by(const tensorglass::Options& options) {
  std::vector<std::string> paths;
  for (const OptionRow& row : option_table()) {
    if (row.names_file() && row.keyed >= Keyed::Yes)
      paths.push_back(*std::get<std::string*>(row.field_in(options)));
  }
  return paths;
}

void pin_files(const tensorglass::Options& options) {
  InputFiles& inputs = *InputFiles::current();
  for (const std::string& path : files_named_by(options)) {
    if (path.empty() || options.arrays.contains(path) || inputs.find(path)) continue;
    if (is_folder(path)) {
      const FileList files = list_files(path);
      inputs.watch(path, join(files.names, "\n"));
      for (int64_t i = 0; i < files.count(); ++i) inputs.watch(files.path(i));
    } else if (std::error_code error; std::filesystem::exists(path, error)) {
      inputs.keep(path, path);
    }
  }
}

}  // namespace tg::api
