#pragma once

#include <span>

#include "base/bytes.hpp"
#include "target/constraints.hpp"

namespace tg {

class InstructionSet;
namespace compiler {
class Lowerer;
}

/// A family of NPUs. Each has a folder in src/backends, and a line in src/pipeline/catalogue.cpp.
class Backend {
 public:
  virtual ~Backend() = default;

  /// As `instruction_set` in a target file.
  virtual std::string_view name() const = 0;
  /// The name in the delegate nodes that hold its programs. Back ends that share one driver share
  /// it, and it is the name() of one of them.
  virtual std::string_view delegate() const { return name(); }
  /// Reads its own keys of the table `npu`, and the memories from the file's `top` table.
  virtual void read(Section& top, Section& npu, Target& target) const = 0;
  /// Why no program can run on a target that reads well, if none can.
  virtual std::optional<std::string> obstacle(const Target&) const { return std::nullopt; }
  /// A warning, if the figures of a target do not fit together.
  virtual std::optional<std::string> doubt(const Target&) const { return std::nullopt; }
  /// The built-in target that a stream was compiled for, for a model file that names none.
  virtual std::string target_of(ByteSpan stream) const;

  /// The operators that it takes, and the rules for them.
  virtual const Constraints& constraints() const = 0;
  /// The half that a session needs: decoding, checking and timing.
  virtual std::unique_ptr<InstructionSet> instruction_set(const Npu& npu) const = 0;
  /// The half that only the compiler needs.
  virtual std::unique_ptr<compiler::Lowerer> lowerer(const Npu& npu) const = 0;
};

// What target files can name. Entries are added before any target is read, and must outlive all.

void add_backend(const Backend& backend);
/// Stands for the back end of a target without an NPU.
inline constexpr std::string_view kNoBackend = "none";
/// A deployment serves the back end with that name(), or all NPUs if it is empty. The first that
/// serves an NPU is its default.
void add_deployment(std::string_view name, std::string_view backend, const Deployment& deployment);

std::vector<std::string> backend_names();
std::vector<std::string> deployment_names();
/// Another name is bad input.
const Backend& find_backend(std::string_view name);
/// An empty name gives the default. It is bad input to name one that does not serve the back end.
const Deployment& find_deployment(std::string_view name, const Backend& backend);
/// Null unless a deployment of that name serves kNoBackend.
const Deployment* deployment_without_npu(std::string_view name);

}  // namespace tg
