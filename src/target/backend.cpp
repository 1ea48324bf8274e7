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
  for (const NamedDeployment& one : catalogue().deployments) names.emplace_back(one.name);
  return names;
}

const Backend& find_backend(std::string_view name) {
  const auto found = std::ranges::find(catalogue().backends, name, &Backend::name);
  if (found == catalogue().backends.end()) bad_input("{} is no instruction set", quote(name));
  return **found;
}

const Deployment& find_deployment(std::string_view name, const Backend& backend) {
  const Deployment* found = nullptr;
  for (const NamedDeployment& one : catalogue().deployments) {
    const bool serves = one.backend.empty() || one.backend == backend.delegate();
    if (serves && (!found || one.name == name)) found = one.deployment;
  }
  TG_ASSERT(found);
  return *found;
}

}  // namespace tg
