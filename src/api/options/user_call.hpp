#pragma once

#include "api/options/option_rules.hpp"
#include "base/input_files.hpp"

namespace tg::api {

/// The user's call that this thread is in. It refuses the user's options as soon as they are known
/// to have no effect, and has the InputFiles that the call reads through.
///
/// A call may load many models, with options of its own making. Only the first to get so far tells
/// it of the file and the target, and of the prepared model.
class UserCall {
 public:
  /// What a call has beside its options.
  struct Has {
    bool input = false;   ///< Samples to run.
    bool source = false;  ///< The model that its compiled file was made from.
  };

  /// `options` must outlive it.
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
  uint32_t known_ = 0;  ///< The facts that it has been told of.
};

/// Files to read through, which start with the options' models in memory.
std::shared_ptr<InputFiles> input_files(const tensorglass::Options& options, InputFiles::Mode mode);

/// For a comparison, where an option need only have an effect on one of the targets.
void refuse_idle_options(std::span<const Target> targets, const tensorglass::Options& options);

/// The paths of the samples, labels, recipe and contract; some may be empty.
std::vector<std::string> files_named_by(const tensorglass::Options& options);

/// Reads those files into this thread's InputFiles, which must keep them. Images are too many for
/// that, so a later call refuses them if any has been changed, added or removed.
void pin_files(const tensorglass::Options& options);

}  // namespace tg::api
