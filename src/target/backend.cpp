#include "target/backend.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/text.hpp"

namespace tg {
namespace {

struct NamedDeployment {
  std::string_view name;
  std::string_view backend;
  const Deployment* deployment;
};

struct Catalogue {
  std::vector<const Backend*> backends;
  std::vector<NamedDeployment> deployments;
};

/// Entries arrive from static initialisers, so it is made on first use.
Catalogue& catalogue() {
  static Catalogue all;
  return all;
}

}  // namespace

std::string Backend::target_of(ByteSpan) const {
  bad_input("its {} commands do not say which NPU they are for", quote(name()));
}

void add_backend(const Backend& backend) { catalogue().backends.push_back(&backend); }

void add_deployment(std::string_view name, std::string_view backend, const Deployment& deployment) {
  catalogue().deployments.push_back({name, backend, &deployment});
}

std::vector<std::string> backend_names() {
  std::vector<std::string> names;
  for (const Backend* backend : catalogue().backends) names.emplace_back(backend->name());
  return names;
}

std::vector<std::string> deployment_names() {
  std::vector<std::string> names;
  for (const NamedDeployment& one : catalogue().deployments) {
    if (std::ranges::count(names, one.name) == 0) names.emplace_back(one.name);
  }
  return names;
}

const Backend& find_backend(std::string_view name) {
  const auto found = std::ranges::find(catalogue().backends, name, &Backend::name);
  if (found == catalogue().backends.end()) bad_input("{} is no instruction set", quote(name));
  return **found;
}

const Deployment* deployment_without_npu(std::string_view name) {
  for (const NamedDeployment& one : catalogue().deployments) {
    if (one.name == name && one.backend == kNoBackend) return one.deployment;
  }
  return nullptr;
}

const Deployment& find_deployment(std::string_view name, const Backend& backend) {
  std::vector<std::string> serving;
  for (const NamedDeployment& one : catalogue().deployments) {
    if (!one.backend.empty() && one.backend != backend.name()) continue;
    if (name.empty() || one.name == name) return *one.deployment;
    serving.emplace_back(one.name);
  }
  bad_input(
      "host.runtime is {}, which does not drive an NPU of the instruction set {}; take one of: {}",
      quote(name), quote(backend.name()), join(serving, ", "));
}

}  // namespace tg
