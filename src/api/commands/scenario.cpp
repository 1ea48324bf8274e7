#include "api/commands/scenario.hpp"

#include <random>

#include "api/building/bundles.hpp"
#include "api/sessions/device.hpp"
#include "quant/policy/random_inputs.hpp"
#include "report/scenario.hpp"

namespace tg::api {
namespace {

using SampleList = std::vector<std::vector<Tensor>>;

/// Each client gets different samples, so that data which leaks between clients shows.
SampleList random_samples(const Graph& graph, uint64_t seed) {
  constexpr int kSamples = 4;
  std::mt19937_64 random(seed);
  SampleList samples;
  for (int i = 0; i < kSamples; ++i) {
    const std::vector<Tensor>& inputs = samples.emplace_back(quant::random_inputs(graph));
    for (size_t port = 0; port < inputs.size(); ++port) {
      const Tensor& input = inputs[port];
      if (graph.values[graph.inputs[port]].required || input.storage->empty()) continue;
      const auto first = static_cast<int64_t>(random() % input.type.elements());
      std::ranges::rotate(*input.storage,
                          input.storage->begin() + first * byte_width(input.type.dtype));
    }
  }
  return samples;
}

SampleList some_of(const Samples& data, int64_t most) {
  constexpr int64_t kMostBytes = int64_t{1} << 30;
  SampleList samples;
  for (int64_t i = 0, bytes = 0; i < std::min(data.count(), most) && bytes < kMostBytes; ++i) {
    for (const Tensor& input : samples.emplace_back(data.at(i))) bytes += input.type.bytes();
  }
  return samples;
}

runtime::Actor actor_of(const Built& built, uint64_t seed, int64_t most_samples) {
  return {{std::make_shared<Bundle>(bundle_of(built)), built.variant},
          built.samples.input ? some_of(*built.samples.input, most_samples)
                              : random_samples(built.package().graph, seed)};
}

SampleList of_all_shapes(const runtime::Actor& actor, const runtime::Scenario::Client& client,
                         uint64_t seed) {
  const Bundle& bundle = *actor.model.bundle;
  if (bundle.size() == 1) {
    bad_input(
        "client {} changes shape, and its model has only one; compile a package with several "
        "--shape, and give that",
        quote(client.name));
  }
  SampleList samples;
  for (size_t i = 0; i < bundle.size(); ++i) {
    const SampleList own = random_samples(bundle.main_plan(i).graph, seed);
    samples.insert(samples.end(), own.begin(), own.end());
  }
  return samples;
}

/// Another model is compiled for the same target, and takes none of the options that name the
/// first one's layers or data.
runtime::Actor other_actor(const runtime::Scenario::Client& client, const Built& main,
                           uint64_t seed, int64_t most_samples) {
  Options options = main.options;
  options.dump_after.clear();
  if (!client.model.empty()) {
    options = {.target = options.target, .strict = options.strict, .threads = options.threads};
    options.note = main.options.note;
    options.settings = main.options.settings;
    const std::string& name = main.package().target.name;
    if (options.target.empty() && !names_package(client.model)) {
      if (std::ranges::count(built_in_target_names(), name) == 0)
        bad_input("{} is not a package, so give --target to compile it for",
                  printable(client.model));
      options.target = name;
    }
  }
  const std::string& path = client.model.empty() ? main.path : client.model;
  const Built built = compile(load(path, options, {client.input}), {.may_use_random_inputs = true});
  return actor_of(built, seed, most_samples);
}

}  // namespace

std::vector<runtime::Actor> cast(const runtime::Scenario& scenario, const Built& built,
                                 int64_t most_samples) {
  const runtime::Actor main = built.naming_file([&] { return actor_of(built, 0, most_samples); });
  std::vector<runtime::Actor> actors;
  for (const runtime::Scenario::Client& client : scenario.clients) {
    const uint64_t seed = scenario.seed + actors.size();
    if (!client.model.empty() || !client.input.empty()) {
      actors.push_back(in_context([&] { return "client " + quote(client.name); },
                                  [&] { return other_actor(client, built, seed, most_samples); }));
    } else if (built.samples.input) {
      actors.push_back(main);
    } else {
      actors.push_back({main.model, random_samples(built.package().graph, seed)});
    }
    if (client.changes_shape) actors.back().samples = of_all_shapes(actors.back(), client, seed);
  }
  return actors;
}

tensorglass::Report bench_scenario(const Built& built) {
  constexpr int64_t kMostSamples = 16;
  const Target& target = built.package().target;
  built.naming_file([&] { require_device(target); });
  const std::string& path = built.options.scenario_path;
  const runtime::Scenario scenario = runtime::load_scenario(path, *target.firmware);
  return in_context([&] { return printable(path); },
                    [&] {
                      const runtime::History history = runtime::simulate(
                          scenario, target, cast(scenario, built, kMostSamples),
                          built.pool().size(),
                          built.options.strict ? Checks::Strict : Checks::BoundsOnly);
                      return report::scenario_report(scenario, target, history);
                    });
}

}  // namespace tg::api
