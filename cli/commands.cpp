// The table of commands, with the arguments that are each command's own. Their help and
// docs/reference/commands.md come from it. The options that commands share have their own table.
#include "commands.hpp"

#include <algorithm>
#include <cstdio>

#include "completion.hpp"
#include "flags.hpp"
#include "tensorglass/language.hpp"

namespace tensorglass::cli {
namespace {

CLI::Option* add(CLI::App& sub, const char* name, std::string& value, const char* placeholder,
                 const char* help) {
  return sub.add_option(name, value, wrapped(help))->type_name(placeholder);
}

void add_model(CLI::App& sub, Invocation& call) {
  add(sub, "MODEL", call.file, "", "Names an .onnx, .tflite, .pt2 or .tosa model.")->required();
}

void add_file(CLI::App& sub, Invocation& call) {
  add(sub, "FILE", call.file, "",
      "Names a model, a compiled .tflite or .pte file, or a .tgx package.")
      ->required();
}

CLI::Option* add_output(CLI::App& sub, Invocation& call, const char* placeholder,
                        const char* help) {
  return add(sub, "-o,--output", call.output, placeholder, help);
}

void describe_compile(CLI::App& sub, Invocation& call) {
  call.command = [&] { return compile(call.file, call.output, call.options); };
  add_model(sub, call);
  add_output(sub, call, "DIR", "Writes the files into this folder.")->required();
}

void describe_optimize(CLI::App& sub, Invocation& call) {
  call.command = [&] { return optimize(call.file, call.output, call.options); };
  add_model(sub, call);
  add_output(sub, call, "OUT.onnx|OUT.tflite", "Writes the model to this file.")->required();
}

void add_float_model(CLI::App& sub, Invocation& call) {
  add(sub, "MODEL", call.file, "",
      "Names an .onnx, .tflite, .pt2 or .tosa model, or a language model's folder or GGUF file.")
      ->required();
}

void describe_quantize(CLI::App& sub, Invocation& call) {
  call.command = [&] { return quantize(call.file, call.output, call.options); };
  add_float_model(sub, call);
  add_output(sub, call, "OUT.onnx|OUT.tflite|OUT.tgx",
             "Writes the model to this file, and the recipe that repeats it to OUT.recipe.toml. A "
             "language model becomes a .tgx package.")
      ->required();
}

void describe_diagnose(CLI::App& sub, Invocation& call) {
  call.command = [&] { return diagnose(call.file, call.options, call.input); };
  add_float_model(sub, call);
  add(sub, "--quantized", call.input, "FILE",
      "Judges this quantised file, which any tool may have made from the float model.");
}

void describe_run(CLI::App& sub, Invocation& call) {
  call.command = [&] { return run(call.file, call.input, call.output, call.options); };
  add_file(sub, call);
  add(sub, "--input", call.input, "DATA",
      "Gives one or many samples: .npy, .npz, images or WAV files.");
  add_output(sub, call, "OUT.npz", "Writes the results to this file.");
}

void describe_generate(CLI::App& sub, Invocation& call) {
  call.command = [&] {
    const std::function<void(const std::string&)> show = [](const std::string& text) {
      if (std::fputs(text.c_str(), stdout) < 0 || std::fflush(stdout) != 0)
        throw Error(ErrorKind::Fault, "standard output cannot be written");
    };
    if (sub.count("--prompt") + sub.count("--prompt-file") == 0)
      throw Error(ErrorKind::BadInput, "give --prompt or --prompt-file");
    const std::string prompt = sub.count("--prompt") > 0 ? call.prompt : read_prompt(call.input);
    return generate(call.file, prompt, call.options, call.json ? nullptr : show);
  };
  add(sub, "MODEL", call.file, "",
      "Names a Hugging Face folder, the folder of an onnxruntime-genai export, a GGUF file or a "
      ".tgx package.")
      ->required();
  CLI::Option* prompt = add(sub, "--prompt", call.prompt, "TEXT", "Gives the text to continue.");
  add(sub, "--prompt-file", call.input, "FILE", "Reads that text from this file.")
      ->excludes(prompt);
}

void describe_inspect(CLI::App& sub, Invocation& call) {
  call.command = [&] { return inspect(call.file, call.options); };
  add_file(sub, call);
}

void describe_bench(CLI::App& sub, Invocation& call) {
  call.command = [&] { return bench(call.file, call.input, call.options); };
  add_file(sub, call);
  add(sub, "--input", call.input, "DATA", "Gives a sample to run in place of random values.");
}

void describe_disassemble(CLI::App& sub, Invocation& call) {
  call.command = [&] { return disassemble(call.file, call.output, call.options); };
  add_file(sub, call);
  add_output(sub, call, "OUT.txt", "Writes the text to this file in place of standard output.");
}

void describe_assemble(CLI::App& sub, Invocation& call) {
  call.command = [&] { return assemble(call.file, call.input, call.output, call.options); };
  add(sub, "FILE", call.file, "", "Names the compiled .tflite or .tgx file that was disassembled.")
      ->required();
  add(sub, "--program", call.input, "TEXT", "Names the file with the edited text.")->required();
  add_output(sub, call, "OUT", "Writes the copy, which is of the same kind, to this file.")
      ->required();
}

void describe_profile(CLI::App& sub, Invocation& call) {
  ProfileOptions& levels = call.levels;
  call.command = [&] { return profile(call.file, levels, call.options); };
  add_file(sub, call);
  const auto choose = [&levels](const std::vector<std::string>& names) {
    const auto has = [&](const char* level) {
      return std::ranges::count(names, level) + std::ranges::count(names, "all") > 0;
    };
    levels.layers = has("layers");
    levels.tensors = has("tensors");
    levels.instructions = has("instructions");
    levels.registers = has("registers");
  };
  sub.add_option_function<std::vector<std::string>>(
         "--level", choose, "Says what to list. The default is layers. It may be repeated.")
      ->check(CLI::IsMember({"summary", "layers", "tensors", "instructions", "registers", "all"}))
      ->allow_extra_args(false)
      ->delimiter(',')
      ->type_name("");
  sub.add_option("--at", levels.registers_at, "Shows the registers when this instruction starts.")
      ->type_name("N");
  add(sub, "--trace", levels.trace_path, "OUT.json", "Writes a timeline that Perfetto opens.");
}

void describe_fit(CLI::App& sub, Invocation& call) {
  call.command = [&] { return fit(call.logs, call.output, call.options); };
  const auto pair_up = [&call](const CLI::results_t& paths) {
    if (paths.size() % 2 != 0)
      throw CLI::ValidationError("FILES", "must come in pairs: a compiled model, then its log");
    for (size_t i = 0; i < paths.size(); i += 2) call.logs.push_back({paths[i], paths[i + 1]});
    return true;
  };
  sub.add_option("FILES", pair_up, "Names a compiled model and then its log, for each model.")
      ->expected(1, -1)
      ->allow_extra_args()
      ->required();
  add_output(sub, call, "OUT.toml", "Writes the target to this file.")->required();
}

void describe_compare(CLI::App& sub, Invocation& call) {
  call.command = [&] { return compare(call.file, call.targets, call.sweeps, call.options); };
  add_model(sub, call);
  add_text_flag(sub, "--target", "Adds a target by its name or its file.", true,
                [&call](const std::string& name) { call.targets.push_back(name); })
      ->type_name("NAME|FILE")
      ->required();
  add_text_flag(sub, "--sweep", "Tries each of these values for a field of the targets.", true,
                [&call](const std::string& text) { call.sweeps.push_back(parse_sweep(text)); })
      ->type_name("FIELD=A,B,C");
}

void describe_qualify(CLI::App& sub, Invocation& call) {
  QualifyOptions& what = call.qualifying;
  call.command = [&] { return qualify(call.file, call.output, what, call.options); };
  add_file(sub, call);
  add_output(sub, call, "DIR", "Writes the findings into this folder.")->required();
  add(sub, "--input", what.input_path, "DATA", "Gives samples to run in place of random values.");
  add(sub, "--limits", what.limits_path, "FILE.toml",
      "Reads changes to the limits from this file.");
  add_text_flag(sub, "--sla", "Sets the longest that an inference may take, such as 10ms.", false,
                [&what](const std::string& text) { what.sla_ms = parse_milliseconds(text); })
      ->type_name("TIME");
  add(sub, "--contract", what.contract_path, "tensors.csv",
      "Holds the build against this file from an earlier `qualify`.");
  add(sub, "--source", what.source_path, "MODEL",
      "Names the model that a compiled file was made from, to judge its results by.");
}

void describe_targets(CLI::App& sub, Invocation& call) {
  call.command = [&] {
    if (!call.options.target.empty()) return show_target(call.options.target);
    return call.file.empty() ? targets() : import_target(call.file, call.system, call.output);
  };
  CLI::Option* shown = add(sub, "TARGET", call.options.target, "", "Names a target to show.");
  CLI::Option* file = add(sub, "--import", call.file, "vela.ini",
                          "Makes a target file from this configuration file of Arm's Vela.")
                          ->excludes(shown);
  VelaSystem& system = call.system;
  file->needs(add(sub, "--accelerator", system.accelerator, "NAME",
                  "Names the NPU to import, such as ethos-u55-128.")
                  ->needs(file));
  add(sub, "--system-config", system.system_config, "NAME",
      "Chooses the system, if the imported file has several.")
      ->needs(file);
  add(sub, "--memory-mode", system.memory_mode, "NAME",
      "Chooses the memory mode, if the imported file has several.")
      ->needs(file);
  file->needs(
      add_output(sub, call, "OUT.toml", "Writes the imported target to this file.")->needs(file));
}

void describe_completion(CLI::App& sub, Invocation& call) {
  call.command = [&] { return Report{completion_script(call.input)}; };
  sub.remove_option(sub.get_option("--json"));
  add(sub, "SHELL", call.input, "", "Names the shell.")
      ->required()
      ->check(CLI::IsMember({"bash", "zsh", "fish"}));
}

struct Command {
  const char* name;
  const char* help;
  void (*describe)(CLI::App&, Invocation&);
  std::vector<const char*> examples;
  /// One of the shared options that the command cannot do without.
  const char* required_flag = nullptr;
};

const Command kCommands[] = {
    {"compile",
     "Compiles a model for a target, and writes the files for its board.",
     describe_compile,
     {"compile model.onnx --target ethos-u55-128 --calib samples.npy -o out",
      "compile model.tflite --target renesas-ra8p1 --sram 256K -o out"},
     "--target"},
    {"optimize",
     "Simplifies a model, and writes it as ONNX or TFLite.",
     describe_optimize,
     {"optimize model.onnx -o simple.onnx", "optimize model.tflite -o other.onnx"}},
    {"quantize",
     "Turns a float model into an integer one, and writes it as ONNX, TFLite or a package.",
     describe_quantize,
     {"quantize model.onnx --calib samples.npy -o int8.onnx",
      "quantize model.onnx --calib samples.npy --min-sqnr 30 -o int8.tflite",
      "quantize llama --weight-bits 4 --calib text.txt -o small.tgx"}},
    {"diagnose",
     "Names the layers that lose accuracy when they are quantised, and says what helps.",
     describe_diagnose,
     {"diagnose model.onnx --calib samples.npy --report why.html"},
     "--calib"},
    {"run",
     "Computes a model's results, on the CPU or on a simulated NPU.",
     describe_run,
     {"run model.onnx --input samples.npy -o float.npz",
      "run out/model.tgx --input samples.npy --expect float.npz --min-sqnr 20"}},
    {"generate",
     "Lets a language model continue a text or answer a message, on the CPU.",
     describe_generate,
     {"generate small.tgx --prompt 'The capital of France is' --max-tokens 20",
      "generate llama --chat --prompt 'Write a haiku.' --temperature 0.7"}},
    {"inspect",
     "Shows what a file holds, and where its layers run.",
     describe_inspect,
     {"inspect model.onnx --target ethos-u55-128"}},
    {"bench",
     "Times inferences on this computer, or simulates a scenario on the device.",
     describe_bench,
     {"bench model.onnx --threads 1", "bench out/model.tgx --scenario scenario.toml"}},
    {"disassemble",
     "Shows the NPU's instructions as text.",
     describe_disassemble,
     {"disassemble out/model.tflite -o program.txt"}},
    {"assemble",
     "Checks edited instructions, and puts them into a copy of a compiled file.",
     describe_assemble,
     {"assemble out/model.tflite --program program.txt -o edited.tflite"}},
    {"profile",
     "Shows where the time and the memory of an inference go on the target.",
     describe_profile,
     {"profile out/model.tgx --level tensors",
      "profile model.tflite --target hybrid --report profile.html"}},
    {"fit",
     "Makes a target file for a board from the logs that it printed.",
     describe_fit,
     {"fit out/model.tgx board.log -o board.toml"}},
    {"compare",
     "Puts several targets side by side for one model.",
     describe_compare,
     {"compare model.tflite --target ethos-u55-128 --target ethos-u65-256",
      "compare model.tflite --target hybrid --sweep cores=1,2,4"}},
    {"qualify",
     "Holds a compiled model against limits for production, and exits with 1 if it fails.",
     describe_qualify,
     {"qualify out/model.tgx --sram 512K --sla 10ms -o qualified"}},
    {"targets",
     "Lists the built-in targets, shows one, or imports one from Vela.",
     describe_targets,
     {"targets", "targets hybrid"}},
    {"completion",
     "Prints the script with which a shell completes commands, flags and targets.",
     describe_completion,
     {"completion bash > completion.bash"}},
};

std::string examples_text(const std::vector<const char*>& examples) {
  std::string text = "Examples:";
  for (const char* example : examples) text += std::string("\n  tensorglass ") + example;
  return text;
}

}  // namespace

void add_commands(CLI::App& app, Invocation& call, const std::string& chosen) {
  for (const Command& command : kCommands) {
    CLI::App& sub = *app.add_subcommand(command.name, wrapped(command.help));
    if (command.name != chosen) continue;
    sub.footer(examples_text(command.examples));
    sub.set_help_flag("-h,--help", "Prints this help.");
    sub.add_flag("--json", call.json, "Prints one JSON object in place of the text.");
    command.describe(sub, call);
    add_table_flags(sub, call.options);
    if (command.required_flag) sub.get_option(command.required_flag)->required();
  }
  std::string footer;
  for (int status = 0; const char* meaning : kExitMeanings)
    footer += "Exit status " + std::to_string(status++) + ": " + meaning + "\n";
  app.footer(
      footer + "\n" +
      examples_text({"compile model.onnx --target ethos-u55-128 --calib samples.npy -o out",
                     "run out/model.tgx --input samples.npy -o results.npz", "compile --help"}));
}

}  // namespace tensorglass::cli
