#include "flags.hpp"

#include "tensorglass/option_text.hpp"

namespace tensorglass::cli {
namespace {

/// On the command line, --shorter-side and --pad each imply their way of resizing.
void imply_resizing(const CLI::App& command, Preprocessing& preprocessing) {
  bool is_chosen = command.count("--resize") > 0;
  const auto imply = [&](const char* flag, Preprocessing::Resize way, const char* word) {
    if (command.count(flag) == 0) return;
    if (is_chosen && preprocessing.resize != way)
      throw CLI::ValidationError(flag, std::string("goes with --resize ") + word);
    preprocessing.resize = way;
    is_chosen = true;
  };
  imply("--shorter-side", Preprocessing::Resize::Crop, "crop");
  imply("--pad", Preprocessing::Resize::Letterbox, "letterbox");
}

}  // namespace

std::string wrapped(std::string text) {
  constexpr size_t kWidth = 70;
  for (size_t start = 0; text.size() - start > kWidth;) {
    const size_t space = text.rfind(' ', start + kWidth);
    if (space == std::string::npos || space < start) break;
    text[space] = '\n';
    start = space + 1;
  }
  return text;
}

CLI::Option* add_text_flag(CLI::App& command, const std::string& name, const std::string& help,
                           bool is_repeatable,
                           const std::function<void(const std::string&)>& take) {
  const auto take_all = [take](const CLI::results_t& values) {
    for (const std::string& value : values) take(value);
    return true;
  };
  CLI::Option* flag = command.add_option(
      name, take_all, wrapped(help + (is_repeatable ? " It may be repeated." : "")));
  return is_repeatable ? flag->multi_option_policy(CLI::MultiOptionPolicy::TakeAll) : flag;
}

void add_table_flags(CLI::App& command, Options& options) {
  for (const Option* option : options_of(command.get_name())) {
    const std::string name = "--" + option->flag;
    if (command.get_option_no_throw(name)) continue;
    const auto set = std::bind_front(option->set, std::ref(options));
    CLI::Option* flag =
        option->kind == Option::Kind::Switch
            ? command.add_flag_callback(
                  name, [set] { set("true"); }, wrapped(option->help))
            : add_text_flag(command, name, option->help, option->is_repeatable(), set);
    flag->type_name(option->placeholder)->group(option->group);
  }
  if (command.get_option_no_throw("--resize"))
    command.callback([&] { imply_resizing(command, options.preprocessing); });
}

}  // namespace tensorglass::cli
