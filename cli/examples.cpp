#include "examples.hpp"

#include <map>
#include <vector>

namespace tensorglass::cli {

std::string examples_for(const std::string& command) {
  static const std::map<std::string, std::vector<const char*>> kExamples = {
      {"",
       {"compile model.onnx --target ethos-u55-128 --calib samples.npy -o out",
        "run out/model.tgx --input samples.npy -o results.npz", "compile --help"}},
      {"compile",
       {"compile model.onnx --target ethos-u55-128 --calib samples.npy -o out",
        "compile model.tflite --target renesas-ra8p1 --sram 256K -o out"}},
      {"optimize", {"optimize model.onnx -o simple.onnx", "optimize model.tflite -o other.onnx"}},
      {"quantize",
       {"quantize model.onnx --calib samples.npy -o int8.onnx",
        "quantize model.onnx --calib samples.npy --min-sqnr 30 -o int8.tflite"}},
      {"diagnose", {"diagnose model.onnx --calib samples.npy --report why.html"}},
      {"run",
       {"run model.onnx --input samples.npy -o float.npz",
        "run out/model.tgx --input samples.npy --expect float.npz --min-sqnr 20"}},
      {"inspect", {"inspect model.onnx --target ethos-u55-128"}},
      {"bench", {"bench model.onnx --threads 1", "bench out/model.tgx --scenario scenario.toml"}},
      {"disassemble", {"disassemble out/model.tflite -o program.txt"}},
      {"assemble", {"assemble out/model.tflite --program program.txt -o edited.tflite"}},
      {"profile",
       {"profile out/model.tgx --level tensors",
        "profile model.tflite --target hybrid --report profile.html"}},
      {"compare",
       {"compare model.tflite --target ethos-u55-128 --target ethos-u65-256",
        "compare model.tflite --target hybrid --sweep cores=1,2,4"}},
      {"qualify", {"qualify out/model.tgx --sram 512K --sla 10ms -o qualified"}},
      {"targets", {"targets", "targets hybrid"}},
      {"completion", {"completion bash > completion.bash"}}};
  std::string text = "Examples:";
  for (const char* example : kExamples.at(command))
    text += std::string("\n  tensorglass ") + example;
  return text;
}

}  // namespace tensorglass::cli
