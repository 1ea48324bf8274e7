#include "formats/model.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/text.hpp"
#include "formats/executorch/reader.hpp"
#include "formats/onnx/reader.hpp"
#include "formats/tflite/reader.hpp"
#include "formats/torch/reader.hpp"
#include "formats/tosa/reader.hpp"

namespace tg {
namespace {

struct Signature {
  size_t offset;
  std::string_view bytes;
  std::string_view what;
};

constexpr Signature kForeignFiles[] = {
    {0, "version https://git-lfs", "a Git LFS pointer; get the real file with `git lfs pull`"},
    {0, "PK\x03\x04",
     "a zip archive, as torch.save, Keras and NumPy write; use torch.export.save, or export ONNX "
     "or TFLite"},
    {0, "\x89HDF", "an HDF5 file, as Keras saves; convert it with TensorFlow's TFLite converter"},
    {0, "\x93NUMPY", "a NumPy array"},
    {0, "\x80\x02",
     "a Python pickle, as PyTorch saves; write it with torch.export.save or torch.onnx.export"},
    {0, "\x1f\x8b", "a gzip archive; unpack it first"},
    {0, "GGUF", "a GGUF file, which `generate` takes"},
    {4, "ORTM", "in ONNX Runtime's own .ort format; use the .onnx file that it was made from"},
    {8, "{\"",
     "a safetensors file, which holds only weights; export ONNX or TFLite, or give `generate` a "
     "language model's folder"},
};

bool has_at(ByteSpan contents, size_t offset, std::string_view bytes) {
  return contents.size() >= offset && as_text(contents).substr(offset).starts_with(bytes);
}

bool looks_like_text(ByteSpan contents) {
  const ByteSpan head = contents.first(std::min<size_t>(contents.size(), 256));
  return std::all_of(head.begin(), head.end(), [](uint8_t byte) {
    return byte >= ' ' || byte == '\n' || byte == '\r' || byte == '\t';
  });
}

std::string_view foreign_kind(ByteSpan contents) {
  if (contents.empty()) return "empty";
  for (const Signature& signature : kForeignFiles) {
    if (has_at(contents, signature.offset, signature.bytes)) return signature.what;
  }
  return looks_like_text(contents) ? "text, such as a saved web page" : "of an unknown kind";
}

Graph read_contents(const std::string& path, ByteSpan contents, const ReadOptions& options) {
  if (has_at(contents, 4, "TFL3")) {
    return tflite::read(contents, tflite::input_shapes(contents, options), options.signature,
                        options.keeps_builtins);
  }
  if (executorch::is_program(contents)) return executorch::read(contents, options);
  if (!options.signature.empty()) bad_input("only TFLite models and .pte files have signatures");
  if (has_at(contents, 4, "TOSA")) return tosa::read(contents, options);
  if (has_at(contents, 0, "PK\x03\x04") && torch::is_program(contents, path))
    return torch::read(contents, options);
  if (onnx::looks_like_model(contents)) return onnx::read(contents, options, path);
  bad_input("is not an ONNX, TFLite or PyTorch model, nor TOSA or ExecuTorch's: the file is {}",
            foreign_kind(contents));
}

}  // namespace

Graph read_model(const std::string& path, ByteSpan contents, const ReadOptions& options) {
  return in_context([&] { return printable(path); },
                    [&] { return read_contents(path, contents, options); });
}

std::string_view runtime_of(ByteSpan contents) {
  return executorch::is_program(contents) ? executorch::kRuntimeName : "";
}

}  // namespace tg
