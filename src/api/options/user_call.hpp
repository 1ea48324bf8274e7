#pragma once

#include "api/options/option_rules.hpp"
#include "base/input_files.hpp"

namespace tg::api {

/// The API call that this thread is in. It refuses the user's options as soon as they are known to
/// have no effect, and holds the InputFiles that the call reads through. A call may load many
/// models with options of its own, but only the first model tells it about the file, the target and
/// the prepared graph.
class UserCall {
 public:
  /// What a call has beside its options.
  struct Has {
    bool input = false;   ///< The call has samples to run.
    bool source = false;  ///< The call has the model that its compiled file was made from.
  };

  /// `options` must outlive the call.
  UserCall(Verb verb, const tensorglass::Options& options, Has has = {false, false});
  UserCall(const UserCall&) = delete;
  ~UserCall();

  const std::shared_ptr<InputFiles>& inputs() const { return inputs_; }

  /// These two do nothing outside a call, as when a session compiles a further shape. `file` has
  /// the facts of a file, except for kSource.
  static void has_opened(Lacks file, const Target& target);
  static void learn(uint32_t fact, bool holds);

 private:
  Verb verb_;
  const tensorglass::Options& options_;
  Has has_;
  std::shared_ptr<InputFiles> inputs_;
  InputFiles::Scope reading_;
  UserCall* outer_;
  uint32_t known_ = 0;  ///< The facts that have been learnt so far.
};

/// Files to read through, which start with the options' models in memory.
std::shared_ptr<InputFiles> input_files(const tensorglass::Options& options, InputFiles::Mode mode);

/// Refuses the options of a comparison that have no effect on any of its targets.
void refuse_idle_options(std::span<const Target> targets, const tensorglass::Options& options);

/// The paths of the samples, labels, recipe and contract; some may be empty.
std::vector<std::string> files_named_by(const tensorglass::Options& options);

/// Reads the files that the options name into this thread's InputFiles, which must keep them.
/// Images are only watched, and a later call refuses them if any has been changed, added or
/// removed.
void pin_files(const tensorglass::Options& options);

}  // namespace tg::api
