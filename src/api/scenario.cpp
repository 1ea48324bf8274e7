#include "api/scenario.hpp"

#include <random>

#include "api/bundles.hpp"
#include "api/device.hpp"
#include "report/scenario.hpp"

namespace tg::api {
namespace {

using SampleList = std::vector<std::vector<Tensor>>;

/// Each client's differ, so that one which got another's data would show.
SampleList random_samples(const Graph& graph, uint64_t seed) {
  constexpr int kSamples = 4;
  std::mt19937_64 random(seed);
  SampleList samples;
  for (int i = 0; i < kSamples; ++i) {
    const std::vector<Tensor>& inputs = samples.emplace_back(random_inputs(graph));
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

runtime::Actor actor_of(Job& job, uint64_t seed, int64_t most_samples) {
  return {
      {std::make_shared<Bundle>(bundle_of(job)), job.variant()},
      job.data() ? some_of(*job.data(), most_samples) : random_samples(job.package().graph, seed)};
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
runtime::Actor other_actor(const runtime::Scenario::Client& client, const Job& main, uint64_t seed,
                           int64_t most_samples) {
  Options options = main.options();
  if (!client.model.empty()) {
    options = {.target = options.target, .strict = options.strict, .threads = options.threads};
    options.note = main.options().note;
    options.settings = main.options().settings;
    const std::string& name = main.package().target.name;
    if (options.target.empty() && !names_package(client.model)) {
      if (std::ranges::count(built_in_target_names(), name) == 0)
        bad_input("{} is not a package, so give --target to compile it for",
                  printable(client.model));
      options.target = name;
    }
  }
  Job job(client.model.empty() ? main.input_paths()[0] : client.model, client.input, options,
          Job::Needs::Structure);
  return actor_of(job, seed, most_samples);
}

}  // namespace

std::vector<runtime::Actor> cast(const runtime::Scenario& scenario, Job& job,
                                 int64_t most_samples) {
  const runtime::Actor main = job.naming_file([&] { return actor_of(job, 0, most_samples); });
  std::vector<runtime::Actor> actors;
  for (const runtime::Scenario::Client& client : scenario.clients) {
    const uint64_t seed = scenario.seed + actors.size();
    if (!client.model.empty() || !client.input.empty()) {
      actors.push_back(in_context([&] { return "client " + quote(client.name); },
                                  [&] { return other_actor(client, job, seed, most_samples); }));
    } else if (job.data()) {
      actors.push_back(main);
    } else {
      actors.push_back({main.model, random_samples(job.package().graph, seed)});
    }
    if (client.changes_shape) actors.back().samples = of_all_shapes(actors.back(), client, seed);
  }
  return actors;
}

tensorglass::Report bench_scenario(Job& job) {
  constexpr int64_t kMostSamples = 16;
  const Target& target = job.package().target;
  job.naming_file([&] { require_device(target); });
  const std::string& path = job.options().scenario_path;
  const runtime::Scenario scenario = runtime::load_scenario(path, *target.firmware);
  return in_context([&] { return printable(path); },
                    [&] {
                      const runtime::History history = runtime::simulate(
                          scenario, target, cast(scenario, job, kMostSamples), job.pool().size(),
                          job.options().strict ? Checks::Strict : Checks::BoundsOnly);
                      return report::scenario_report(scenario, target, history);
                    });
}

}  // namespace tg::api
