#include "language/files/open.hpp"

#include <filesystem>

#include "base/text.hpp"
#include "data/samples/file_list.hpp"
#include "language/files/folder.hpp"
#include "language/files/gguf.hpp"
#include "language/files/package.hpp"
#include "runtime/sections.hpp"

namespace tg::language {

bool names_model(const std::string& path) {
  const Bytes start = read_start(path, 1024);
  return is_folder(path) || starts_as_gguf(start) || has_section(start, kLanguageSection);
}

Model open_model(const std::string& path, ThreadPool& pool, const Simulate& simulate) {
  if (is_folder(path))
    return has_file(path, kExportConfig) ? read_export(path) : read_hugging_face(path, pool);
  const std::shared_ptr<const MappedFile> file = map_file(path, kMaxModelBytes);
  return in_context([&] { return printable(path); },
                    [&] {
                      if (starts_as_gguf(file->bytes())) return read_gguf(*file, pool);
                      if (has_section(file->bytes(), kLanguageSection)) return read_package(file);
                      if (has_section(file->bytes(), kCompiledSection))
                        return read_compiled(file, simulate);
                      refuse_lfs_pointer(file->bytes());
                      bad_input(
                          "is no language model; give a GGUF file, its package from `quantize` or "
                          "`compile`, or the folder of a "
                          "Hugging Face model or of an onnxruntime-genai export");
                    });
}

}  // namespace tg::language
