#include "runtime_options.hpp"

#include "arguments.hpp"
#include "plan_options.hpp"

namespace tensorglass::cli {

void add_shape_option(CLI::App& sub, Options& options) {
  add_repeatable(sub, "--shape", "Fix an input's open axes; repeatable",
                 [&options](const std::string& text) { add_shape(options, text); })
      ->type_name("NAME=1x3x48x192");
}

void add_package_options(CLI::App& sub, Options& options) {
  add_repeatable(sub, "--plan", "A further plan that a session may switch to; repeatable",
                 [&options](const std::string& text) { options.plans.push_back(text); })
      ->type_name("float|NAME=LAYER,...");
  sub.add_flag("!--no-fallback", options.fallback, "Leave out the plan for the CPU alone");
}

void add_cache_options(CLI::App& sub, Options& options) {
  sub.add_option("--cache", options.cache_folder, "Keep what is compiled here, for the next time")
      ->type_name("DIR");
  sub.add_option_function<std::string>(
         "--cache-size",
         [&options](const std::string& text) { options.cache_bytes = parse_size(text); },
         "The most that the cache takes (default: 1 GiB)")
      ->type_name("SIZE");
  sub.add_flag("--bucket", options.pad_to_bucket,
               "Pad an input with zeros to the package's next larger shape");
}

}  // namespace tensorglass::cli
