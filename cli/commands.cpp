#include "commands.hpp"

#include <algorithm>

#include "completion.hpp"
#include "data_options.hpp"
#include "examples.hpp"
#include "plan_options.hpp"
#include "quantise_options.hpp"
#include "runtime_options.hpp"

namespace tensorglass::cli {
namespace {

/// What changes a model's inputs and outputs.
void add_port_options(CLI::App& sub, Options& options) {
  // Names may hold commas, so these two are repeated instead.
  sub.add_option("--inputs", options.cut_inputs, "Start the model at this tensor; repeatable")
      ->allow_extra_args(false)
      ->type_name("NAME");
  sub.add_option("--outputs", options.cut_outputs, "End the model at this tensor; repeatable")
      ->allow_extra_args(false)
      ->type_name("NAME");
  sub.add_flag(
      "--camera", options.camera,
      "Make the model take uint8 pixels, channels last, and apply --mean and --std itself");
}

/// What says how a model is read and compiled.
void add_model_options(CLI::App& sub, Invocation& call, const char* file_description,
                       bool compiles = true) {
  Options& options = call.options;
  sub.add_option("file", call.file, file_description)->required()->type_name("");
  sub.add_option("--target", options.target, "A name from `tensorglass targets`, or a TOML file")
      ->type_name("T");
  add_target_options(sub, options);
  sub.add_option("--calib", options.calibration_path,
                 "Samples to quantise a float model with (.npy, .npz, images)")
      ->type_name("DATA");
  add_shape_option(sub, options);
  sub.add_option("--signature", options.signature,
                 "A TFLite model's entry point (default: the first)")
      ->type_name("NAME");
  add_port_options(sub, options);
  add_preprocessing_options(sub, options.preprocessing);
  add_scheme_options(sub, options.quantising);
  sub.add_flag("--approximate", options.approximate, "Allow rewrites that change the results");
  if (compiles) add_plan_options(sub, options);
  sub.add_option("--dump-after", options.dump_after,
                 "Print the IR after this stage, on standard error; repeatable")
      ->allow_extra_args(false)
      ->type_name("load|simplify|legalise|quantise|lower|schedule|encode");
  sub.add_option("--threads", options.threads, "Host threads (default: one for each core)")
      ->type_name("N");
}

void add_report_option(CLI::App& sub, Options& options) {
  sub.add_option("--report", options.report_path, "Also write a web page with charts")
      ->type_name("OUT.html");
}

constexpr const char* kAnyFile = "An .onnx or .tflite model, compiled or not, or a .tgx package";

void describe_compile(CLI::App& sub, Invocation& call) {
  call.command = [&] { return compile(call.file, call.output, call.options); };
  add_model_options(sub, call, "An .onnx or .tflite model");
  sub.add_flag("--pareto", call.options.pareto, "Also show the curve of cycles against SRAM");
  add_package_options(sub, call.options);
  sub.add_option("--contract", call.options.contract_path,
                 "Keep the layouts, banks and headroom of this file from `qualify`")
      ->type_name("tensors.csv");
  add_budget_options(sub, call.options.quantising);
  add_validation_options(sub, call.options);
  sub.get_option("--target")->required();
  sub.add_option("-o,--output", call.output, "The folder to write to")
      ->required()
      ->type_name("DIR");
  sub.add_option("--prefix", call.options.symbol_prefix, "What C names start with (default: model)")
      ->type_name("NAME");
}

void describe_optimize(CLI::App& sub, Invocation& call) {
  call.command = [&] { return optimize(call.file, call.output, call.options); };
  add_model_options(sub, call, "An .onnx or .tflite model", false);
  add_fuse_option(sub, call.options);
  sub.add_option("-o,--output", call.output, "The file to write")
      ->required()
      ->type_name("OUT.onnx|OUT.tflite");
}

void describe_quantize(CLI::App& sub, Invocation& call) {
  call.command = [&] { return quantize(call.file, call.output, call.options); };
  add_model_options(sub, call, "An .onnx or .tflite model", false);
  add_budget_options(sub, call.options.quantising);
  add_validation_options(sub, call.options);
  sub.add_option("-o,--output", call.output, "The file to write; its recipe goes beside it")
      ->required()
      ->type_name("OUT.onnx|OUT.tflite");
}

void describe_diagnose(CLI::App& sub, Invocation& call) {
  call.command = [&] { return diagnose(call.file, call.options, call.input); };
  add_model_options(sub, call, "A float .onnx or .tflite model", false);
  sub.get_option("--calib")->required();
  sub.add_option("--validate", call.options.validation_path,
                 "Samples to measure on (default: --calib)")
      ->type_name("DATA");
  sub.add_option("--quantized", call.input, "Judge this file, which any tool made from the model")
      ->type_name("FILE");
  add_report_option(sub, call.options);
}

void describe_run(CLI::App& sub, Invocation& call) {
  call.command = [&] { return run(call.file, call.input, call.output, call.options); };
  add_model_options(sub, call, kAnyFile);
  sub.add_option("--input", call.input, "One or many samples (.npy, .npz, images)")
      ->type_name("DATA");
  add_label_options(sub, call.options);
  add_cache_options(sub, call.options);
  sub.add_flag_callback(
      "--keep-state", [&call] { call.options.keep_state = true; },
      "Carry the model's state from each sample to the next");
  sub.add_option("-o,--output", call.output, "The file to write")->type_name("OUT.npz");
  sub.add_option_function<uint64_t>(
         "--shuffle", [&](uint64_t seed) { call.options.shuffle_seed = seed; },
         "Simulate in random orders that the hardware allows")
      ->type_name("SEED");
  CLI::Option* expect = sub.add_option("--expect", call.options.expected_path,
                                       "Outputs to compare with; exits 1 if they differ")
                            ->type_name("REF.npz");
  sub.add_option_function<double>(
         "--min-sqnr", [&](double floor) { call.options.min_sqnr_db = floor; },
         "How close they must be (default: integers equal, floats 60)")
      ->type_name("DB")
      ->needs(expect);
}

void describe_inspect(CLI::App& sub, Invocation& call) {
  call.command = [&] { return inspect(call.file, call.options); };
  add_model_options(sub, call, kAnyFile);
}

void describe_bench(CLI::App& sub, Invocation& call) {
  call.command = [&] { return bench(call.file, call.input, call.options); };
  add_model_options(sub, call, kAnyFile);
  sub.add_option("--input", call.input, "A sample (default: random values)")->type_name("DATA");
  sub.add_option("--scenario", call.options.scenario_path,
                 "Instead, play heat, faults and other clients on the simulated device")
      ->type_name("FILE.toml");
  add_package_options(sub, call.options);
}

void describe_disassemble(CLI::App& sub, Invocation& call) {
  call.command = [&] { return disassemble(call.file, call.output, call.options); };
  add_model_options(sub, call, kAnyFile);
  sub.add_option("-o,--output", call.output, "The file to write (default: standard output)")
      ->type_name("OUT.txt");
}

void describe_assemble(CLI::App& sub, Invocation& call) {
  call.command = [&] { return assemble(call.file, call.input, call.output, call.options); };
  add_model_options(sub, call, "The compiled .tflite or .tgx file that was disassembled");
  sub.add_option("--program", call.input, "The edited text")->required()->type_name("TEXT");
  sub.add_option("-o,--output", call.output, "The file to write, of the same kind")
      ->required()
      ->type_name("OUT");
}

void describe_profile(CLI::App& sub, Invocation& call) {
  ProfileOptions& levels = call.levels;
  call.command = [&] { return profile(call.file, levels, call.options); };
  add_model_options(sub, call, kAnyFile);
  const auto choose = [&levels](const std::vector<std::string>& names) {
    const auto has = [&](const char* level) {
      return std::count(names.begin(), names.end(), level) +
                 std::count(names.begin(), names.end(), "all") >
             0;
    };
    levels.layers = has("layers");
    levels.tensors = has("tensors");
    levels.instructions = has("instructions");
    levels.registers = has("registers");
  };
  sub.add_option_function<std::vector<std::string>>("--level", choose,
                                                    "What to show; repeatable (default: layers)")
      ->check(CLI::IsMember({"summary", "layers", "tensors", "instructions", "registers", "all"}))
      ->allow_extra_args(false)
      ->delimiter(',')
      ->type_name("");
  sub.add_option_function<int64_t>(
         "--at", [&levels](int64_t instruction) { levels.registers_at = instruction; },
         "Show the registers when this instruction starts")
      ->type_name("N");
  sub.add_option("--trace", levels.trace_path, "Write a timeline that Perfetto opens")
      ->type_name("OUT.json");
  add_report_option(sub, call.options);
  sub.add_flag("--pareto", call.options.pareto, "Give that page the curve of time against SRAM")
      ->needs("--report");
}

void describe_compare(CLI::App& sub, Invocation& call) {
  call.command = [&] { return compare(call.file, call.targets, call.sweeps, call.options); };
  add_model_options(sub, call, "An .onnx or .tflite model");
  add_validation_options(sub, call.options);
  sub.get_option("--target")
      ->description("A name from `tensorglass targets`, or a TOML file; repeatable")
      ->each([&call](const std::string& name) { call.targets.push_back(name); })
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll)
      ->required();
  add_repeatable(sub, "--sweep", "Try these values for a field of the targets; repeatable",
                 [&call](const std::string& text) { call.sweeps.push_back(parse_sweep(text)); })
      ->type_name("FIELD=A,B,C");
  add_report_option(sub, call.options);
}

void describe_qualify(CLI::App& sub, Invocation& call) {
  QualifyOptions& what = call.qualifying;
  call.command = [&] { return qualify(call.file, call.output, what, call.options); };
  add_model_options(sub, call, kAnyFile);
  const auto add = [&](const char* name, std::string& value, const char* type, const char* help) {
    return sub.add_option(name, value, help)->type_name(type);
  };
  add("--input", what.input_path, "DATA", "Samples to run (default: random values)");
  add_label_options(sub, call.options);
  add("--limits", what.limits_path, "FILE.toml", "Changes to the limits");
  sub.add_option_function<std::string>(
         "--sla", [&what](const std::string& text) { what.sla_ms = parse_milliseconds(text); },
         "The most that an inference may take, such as 10ms")
      ->type_name("TIME");
  add("--scenario", call.options.scenario_path, "FILE.toml",
      "What to stress it with (default: warm air and bus traffic)");
  add("--contract", what.contract_path, "tensors.csv",
      "An earlier contract to hold the build against");
  add("--source", what.source_path, "MODEL",
      "What a compiled file was made from, as its reference");
  add_package_options(sub, call.options);
  add("-o,--output", call.output, "DIR", "The folder to write to")->required();
}

void describe_targets(CLI::App& sub, Invocation& call) {
  call.command = [&] {
    if (!call.options.target.empty()) return show_target(call.options.target);
    return call.file.empty() ? targets() : import_target(call.file, call.system, call.output);
  };
  CLI::Option* file =
      sub.add_option("--import", call.file, "A Vela configuration file")->type_name("vela.ini");
  sub.add_option("TARGET", call.options.target, "A target to show, with its sources")
      ->excludes(file);
  const auto add = [&](const char* name, std::string& value, const char* type, const char* help) {
    return sub.add_option(name, value, help)->type_name(type)->needs(file);
  };
  file->needs(add("--accelerator", call.system.accelerator, "NAME", "Such as ethos-u55-128"));
  add("--system-config", call.system.system_config, "NAME", "Needed if the file has several");
  add("--memory-mode", call.system.memory_mode, "NAME", "Needed if the file has several");
  file->needs(add("-o,--output", call.output, "OUT.toml", "The target file to write"));
}

void describe_completion(CLI::App& sub, Invocation& call) {
  call.command = [&] { return Report{completion_script(call.input)}; };
  sub.remove_option(sub.get_option("--json"));
  sub.add_option("shell", call.input)
      ->required()
      ->check(CLI::IsMember({"bash", "zsh", "fish"}))
      ->type_name("");
}

struct Command {
  const char* name;
  const char* description;
  void (*describe)(CLI::App&, Invocation&);
};

constexpr Command kCommands[] = {
    {"compile", "Make the files for a board", describe_compile},
    {"optimize", "Simplify a model, and write it as ONNX or TFLite", describe_optimize},
    {"quantize", "Quantise a model, and write it as QDQ ONNX or integer TFLite", describe_quantize},
    {"diagnose", "Name the layers that lose accuracy when quantised, and what helps",
     describe_diagnose},
    {"run", "Compute a model's results, on the CPU or a simulated NPU", describe_run},
    {"inspect", "Show the layers, and where each one runs", describe_inspect},
    {"bench", "Time inferences on this host", describe_bench},
    {"disassemble", "Show the NPU's instructions as text", describe_disassemble},
    {"assemble", "Check edited instructions, and put them into a copy of a compiled file",
     describe_assemble},
    {"profile", "Show where time and memory go on the target", describe_profile},
    {"compare", "Put several targets side by side for one model", describe_compare},
    {"qualify", "Hold a deployment against limits for production; exits 1 if it fails",
     describe_qualify},
    {"targets", "List the built-in targets, show one, or import one from Vela", describe_targets},
    {"completion", "Print the script with which a shell completes commands, flags and targets",
     describe_completion},
};

}  // namespace

void add_commands(CLI::App& app, Invocation& call, const std::string& chosen) {
  for (const Command& command : kCommands) {
    CLI::App& sub = *app.add_subcommand(command.name, command.description);
    if (command.name != chosen) continue;
    sub.footer(examples_for(command.name));
    sub.add_flag("--json", call.json, "Print one JSON object");
    command.describe(sub, call);
  }
}

}  // namespace tensorglass::cli
