#include "api/building/bundles.hpp"

#include <algorithm>
#include <set>

#include "api/options/cache_key.hpp"
#include "api/options/stage_options.hpp"
#include "api/options/user_call.hpp"
#include "compiler/memory/constant_pool.hpp"
#include "pipeline/cache.hpp"
#include "pipeline/plans.hpp"
#include "pipeline/retarget.hpp"
#include "runtime/shapes.hpp"

namespace tg::api {
namespace {

Options for_first_shape(Options options) {
  options.more_shapes.clear();
  return options;
}

std::vector<Shape> input_shapes_of(const Variant& variant) {
  std::vector<Shape> shapes;
  for (const TensorSpec& port : input_specs(variant.plans[0].graph))
    shapes.push_back(port.type.shape);
  return shapes;
}

Variant variant_of(const Built& built) {
  return built.naming_file([&] {
    return pipeline::make_plans(built, built.samples,
                                {built.options.plans, built.options.fallback, built.stages},
                                *built.family->constants, built.context);
  });
}

Bundle joined(const Built& built, std::vector<Variant> variants) {
  if (!built.compiled) return {built.model.target, std::move(variants)};
  for (Variant& variant : variants) {
    for (Plan& plan : variant.plans) built.family->constants->bind(plan.graph);
  }
  return Bundle(built.model.target, std::move(variants)).as_checked();
}

/// Loading has checked only the variant that `built` runs.
Bundle retargeted(const Built& built) {
  const Bundle& bundle = *built.bundle;
  const Target& target = built.package().target;
  if (!built.options.plans.empty()) {
    built.naming_file(
        [] { bad_input("it is already compiled, so --plan cannot apply; give the source model"); });
  }
  if (target.text == bundle.target().text && target.name == bundle.target().name) return bundle;
  for (size_t index = 0; index < bundle.size(); ++index) {
    for (Plan& plan : bundle.variant(index).plans) {
      Package package{std::move(plan.graph), bundle.target()};
      built.naming_file([&] { pipeline::retarget(package, target); });
    }
  }
  return bundle.with_target(target);
}

/// Whether the file can run as it is, without being compiled.
bool is_finished(const LoadedModel& loaded) {
  if (loaded.came_compiled) return true;
  if (!loaded.bundle || changes_model(loaded.options)) return false;
  const Target& target = loaded.model.target;
  return target.text == loaded.bundle->target().text || !target.has_accelerator();
}

/// `options` have all shapes, and those of `loaded` only the first. `make` may consume `loaded`.
std::shared_ptr<const Bundle> through_cache(const LoadedModel& loaded, const Options& options,
                                            const std::function<Bundle()>& make) {
  pin_files(options);
  return pipeline::Cache(options.cache_folder, options.cache_bytes, loaded.context.note)
      .find_or_make(cache_key(loaded.path, loaded.model, options), [&] {
        Bundle made = make();
        pin_files(options);
        return made;
      });
}

Bundle compile_all_shapes(LoadedModel loaded, const Options& options) {
  Built first = compile(std::move(loaded));
  return with_more_shapes(first, options);
}

}  // namespace

LoadedModel load_first_shape(const std::string& path, const Options& options,
                             const Purpose& purpose) {
  pipeline::check_plan_requests(options.plans);
  return load(path, for_first_shape(noting_once(options)), purpose);
}

Bundle with_more_shapes(Built& first, const Options& options) {
  std::vector<Variant> variants{variant_of(first)};
  std::set<std::vector<Shape>> known{input_shapes_of(variants[0])};
  for (const auto& shapes : options.more_shapes) {
    Options own = for_first_shape(options);
    own.pareto = false;
    // The notes that hold for every shape were given with the first one.
    own.note = nullptr;
    std::vector<std::string> names;
    std::vector<Shape> extents;
    for (const auto& [name, shape] : shapes) {
      own.shapes[name] = shape;
      names.push_back(name), extents.push_back(shape);
    }
    const std::string label = "at " + shapes_text(names, extents);
    in_context([&] { return printable(label); },
               [&] {
                 LoadedModel loaded = load(first.path, own, first.purpose);
                 loaded.family = first.family;
                 const Built built = compile(std::move(loaded));
                 for (const std::string& warning : built.context.warnings) {
                   if (std::ranges::count(first.context.warnings, warning) == 0)
                     first.context.warn(fmt::format("{}: {}", label, warning));
                 }
                 Variant variant = variant_of(built);
                 if (known.insert(input_shapes_of(variant)).second)
                   variants.push_back(std::move(variant));
               });
  }
  first.family->decisions.reset();
  return first.naming_file([&] { return joined(first, std::move(variants)); });
}

Bundle bundle_of(const Built& built) {
  return built.bundle ? retargeted(built) : joined(built, {variant_of(built)});
}

std::shared_ptr<const Bundle> bundle_for(const std::string& path, const Options& given,
                                         std::span<const Shape> decided) {
  const Options options = noting_once(given);
  if (names_package(path)) {
    // A session chooses among a package's shapes itself.
    Options any_shape = for_first_shape(options);
    any_shape.shapes.clear();
    LoadedModel package = load(path, any_shape);
    return std::make_shared<Bundle>(
        is_finished(package) ? bundle_of(as_it_is(std::move(package)))
                             : compile_all_shapes(load_first_shape(path, options), options));
  }
  Purpose purpose{.only_runs = true};
  if (options.more_shapes.empty()) purpose.decided.emplace(decided.begin(), decided.end());
  LoadedModel loaded = load_first_shape(path, options, purpose);
  const auto make = [&] { return compile_all_shapes(std::move(loaded), options); };
  if (options.cache_folder.empty() || !is_cacheable(options) || loaded.came_compiled)
    return std::make_shared<Bundle>(make());
  return through_cache(loaded, options, make);
}

std::shared_ptr<const Bundle> cached_bundle(const LoadedModel& loaded, const Options& options) {
  if (options.cache_folder.empty() || !is_cacheable(quiet(options))) return nullptr;
  return pipeline::Cache(options.cache_folder, options.cache_bytes, {})
      .find(cache_key(loaded.path, loaded.model, options));
}

Built build_to_run(const std::string& path, const std::string& input_path, const Options& given) {
  const Options options = noting_once(given);
  LoadedModel loaded =
      load_to_run(path, options, {.input_path = input_path, .expands_builtins = true});
  const Target& target = loaded.model.target;
  // Without a target or samples there is nothing to keep.
  const bool has_work = target.has_accelerator() || changes_model(options);
  if (options.cache_folder.empty() || loaded.bundle || loaded.came_compiled || !has_work ||
      !is_cacheable(options))
    return compile(std::move(loaded));
  loaded.bundle = through_cache(loaded, options, [&] { return bundle_of(compile(loaded)); });
  loaded.model = {loaded.bundle->main_plan(0).graph, loaded.bundle->target()};
  return as_it_is(std::move(loaded));
}

}  // namespace tg::api
