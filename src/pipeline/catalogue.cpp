// The one list of back ends and deployments.
#include "backends/described/backend.hpp"
#include "backends/ethos_u55/backend.hpp"
#include "backends/ethos_u85/backend.hpp"
#include "deploy/c/deployment.hpp"
#include "deploy/executorch/deployment.hpp"
#include "deploy/tflite_micro/deployment.hpp"
#include "formats/executorch/reader.hpp"

namespace tg {

/// This function runs before any static initialiser. No code refers to it, so src/CMakeLists.txt
/// asks the linker for it by name.
extern "C" [[gnu::constructor(101)]] void tensorglass_fill_catalogue() {
  static const Deployment kPackage;
  add_backend(ethos_u::u55::backend());
  add_backend(ethos_u::u85::backend());
  add_backend(described::backend());
  add_deployment("tflite-micro", "ethos-u", tflite::micro_deployment());
  add_deployment("tflite-micro", "ethos-u85", tflite::micro_deployment());
  add_deployment("c", "ethos-u", c::npu_deployment());
  add_deployment("c", "ethos-u85", c::npu_deployment());
  add_deployment("c", kNoBackend, c::cpu_deployment());
  add_deployment(executorch::kRuntimeName, "ethos-u", executorch::deployment());
  add_deployment(executorch::kRuntimeName, "ethos-u85", executorch::deployment());
  add_deployment("nxp-delegate", "ethos-u", tflite::nxp_deployment());
  add_deployment("package", "", kPackage);
}

}  // namespace tg
