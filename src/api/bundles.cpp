#include "api/bundles.hpp"

#include <algorithm>
#include <set>

#include "api/cache.hpp"
#include "api/cache_key.hpp"
#include "api/planning.hpp"
#include "api/plans.hpp"
#include "api/retarget.hpp"
#include "api/user_call.hpp"
#include "compiler/memory/constant_pool.hpp"
#include "passes/simplify.hpp"
#include "runtime/shapes.hpp"

namespace tg::api {
namespace {

Options for_first_shape(Options options) {
  options.more_shapes.clear();
  return options;
}

/// A model may be read several times, but the user hears each thing once.
Options noting_once(Options options) {
  if (!options.note) return options;
  options.note = [note = options.note,
                  told = std::make_shared<std::set<std::string>>()](const std::string& text) {
    if (told->insert(text).second) note(text);
  };
  return options;
}

std::vector<Shape> input_shapes_of(const Variant& variant) {
  std::vector<Shape> shapes;
  for (const TensorSpec& port : input_specs(variant.plans[0].graph))
    shapes.push_back(port.type.shape);
  return shapes;
}

Bundle joined(const Job& job, std::vector<Variant> variants) {
  if (!job.compiled()) return {job.package().target, std::move(variants)};
  for (Variant& variant : variants) {
    for (Plan& plan : variant.plans) job.family().constants->bind(plan.graph);
  }
  return Bundle(job.package().target, std::move(variants)).as_checked();
}

/// The job has checked its own variant.
Bundle retargeted(const Job& job) {
  const Bundle& bundle = *job.bundle();
  const Target& target = job.package().target;
  if (!job.options().plans.empty()) {
    job.naming_file(
        [] { bad_input("it is already compiled, so --plan cannot apply; give the source model"); });
  }
  if (target.text == bundle.target().text && target.name == bundle.target().name) return bundle;
  for (size_t index = 0; index < bundle.size(); ++index) {
    for (Plan& plan : bundle.variant(index).plans) {
      Package package{std::move(plan.graph), bundle.target()};
      job.naming_file([&] { retarget(package, target); });
    }
  }
  return bundle.with_target(target);
}

/// Whether a job that has only read its file has found all that there is to run.
bool is_finished(const Job& reading) {
  if (reading.came_compiled()) return true;
  if (!reading.bundle() || changes_model(reading.options())) return false;
  const Target& target = reading.package().target;
  return target.text == reading.bundle()->target().text || (!target.npu && !target.vendor);
}

/// `options` have all shapes; those of `reading` only the first.
std::shared_ptr<const Bundle> through_cache(const std::string& path, const Job& reading,
                                            const Options& options,
                                            const std::function<Bundle()>& make) {
  pin_files(options);
  return Cache(options.cache_folder, options.cache_bytes, options.note)
      .find_or_make(cache_key(path, reading.package(), options), [&] {
        Bundle made = make();
        pin_files(options);
        return made;
      });
}

}  // namespace

ShapeJobs::ShapeJobs(const std::string& path, const Options& options, Job::Needs needs)
    : path_(path),
      options_((check_plan_options(options), noting_once(options))),
      family_(options.more_shapes.empty() ? nullptr : std::make_shared<Family>()),
      first_(path, "", for_first_shape(options_), needs, quant::Dialect::Tflite, family_) {}

Bundle ShapeJobs::finish() {
  std::vector<Variant> variants{variant_of(first_)};
  std::set<std::vector<Shape>> known{input_shapes_of(variants[0])};
  for (const auto& shapes : options_.more_shapes) {
    Options own = for_first_shape(options_);
    own.pareto = false;
    std::vector<std::string> names;
    std::vector<Shape> extents;
    for (const auto& [name, shape] : shapes) {
      own.shapes[name] = shape;
      names.push_back(name), extents.push_back(shape);
    }
    const std::string label = "at " + shapes_text(names, extents);
    // What is true of every shape has been said for the first.
    own.note = nullptr;
    in_context([&] { return printable(label); },
               [&] {
                 Job job(path_, "", own, Job::Needs::Results, quant::Dialect::Tflite, family_);
                 for (const std::string& warning : job.warnings()) {
                   if (std::ranges::count(first_.warnings(), warning) == 0)
                     first_.warn(fmt::format("{}: {}", label, warning));
                 }
                 Variant variant = variant_of(job);
                 if (known.insert(input_shapes_of(variant)).second)
                   variants.push_back(std::move(variant));
               });
  }
  return first_.naming_file([&] { return joined(first_, std::move(variants)); });
}

Bundle bundle_of(Job& job) {
  return job.bundle() ? retargeted(job) : joined(job, {variant_of(job)});
}

std::shared_ptr<const Bundle> bundle_for(const std::string& path, const Options& given) {
  const Options options = noting_once(given);
  Options first = for_first_shape(options);
  // A session chooses among a package's shapes itself.
  const bool is_tgx = names_package(path);
  if (is_tgx) first.shapes.clear();
  const auto make = [&] { return ShapeJobs(path, options, Job::Needs::Results).finish(); };
  if (!is_tgx && (options.cache_folder.empty() || !is_cacheable(options)))
    return std::make_shared<Bundle>(make());
  Job reading(path, "", first, Job::Needs::Reading);
  if (is_finished(reading)) return std::make_shared<Bundle>(bundle_of(reading));
  return is_tgx ? std::make_shared<Bundle>(make()) : through_cache(path, reading, options, make);
}

std::shared_ptr<const Bundle> cached_bundle(const std::string& path, const Options& given) {
  if (given.cache_folder.empty() || names_package(path)) return nullptr;
  Options options = given;
  options.note = nullptr;
  if (!is_cacheable(options)) return nullptr;
  const Job reading(path, "", for_first_shape(options), Job::Needs::Reading);
  return Cache(options.cache_folder, options.cache_bytes, {})
      .find(cache_key(path, reading.package(), options));
}

Graph cpu_stand_in(const std::string& path, const Options& options) {
  const Job reading(path, "", for_first_shape(options), Job::Needs::Reading);
  Graph graph = reading.package().graph;
  reading.naming_file([&] {
    if (reading.came_compiled()) bad_input("it is already compiled; give the source model");
    passes::simplify(graph);
  });
  return graph;
}

std::unique_ptr<Job> job_to_run(const std::string& path, const std::string& data_path,
                                const Options& given) {
  const Options options = noting_once(given);
  const auto whole_job = [&] {
    return std::make_unique<Job>(path, data_path, options, Job::Needs::Results);
  };
  if (options.cache_folder.empty() || names_package(path) || !is_cacheable(options))
    return whole_job();
  auto job = std::make_unique<Job>(path, data_path, options, Job::Needs::Reading);
  // Without a target or samples there is nothing to keep.
  const Target& target = job->package().target;
  if (job->came_compiled() || (!target.npu && !target.vendor && !changes_model(options)))
    return whole_job();
  job->adopt(through_cache(path, *job, options, [&] { return bundle_of(*whole_job()); }));
  return job;
}

}  // namespace tg::api
