#include "language/files/folder.hpp"

#include <filesystem>

#include "language/files/json_file.hpp"

namespace tg::language {
namespace {

std::string text_in(const std::string& folder, const std::string& name) {
  const std::string path = path_in(folder, name);
  const std::shared_ptr<const MappedFile> file = map_file(path, kMaxJsonBytes);
  return in_context([&] { return printable(path); },
                    [&] {
                      refuse_lfs_pointer(file->bytes());
                      return decode_text(file->bytes());
                    });
}

std::string token_text(const Json& token) {
  return token.is_null() ? ""
                         : (token.is_object() ? token.at("content") : token).get<std::string>();
}

void take_tokenizer_config(const Json& config, TextSetup& text) {
  text.begin_text = token_text(field_of(config, "bos_token"));
  text.end_text = token_text(field_of(config, "eos_token"));
  const Json& templates = field_of(config, "chat_template");
  if (templates.is_string()) return void(text.chat_template = templates);
  for (const Json& one : templates) {
    if (one.at("name") == "default") text.chat_template = one.at("template");
  }
}

}  // namespace

bool has_file(const std::string& folder, const std::string& name) {
  std::error_code error;
  return std::filesystem::exists(path_in(folder, name), error);
}

std::string path_in(const std::string& folder, const std::string& name) {
  if (name.empty() || name == ".." ||
      name.find_first_of(std::string("/\0", 2)) != std::string::npos)
    bad_input("{}: {} is no plain name of a file in it", printable(folder), quote(name));
  return std::filesystem::path(folder) / name;
}

TextSetup read_text_setup(const std::string& folder) {
  if (!has_file(folder, "tokenizer.json"))
    bad_input("{}: it has no tokenizer.json, which a tokenizer's save_pretrained() writes",
              printable(folder));
  TextSetup text{text_in(folder, "tokenizer.json")};
  if (has_file(folder, "tokenizer_config.json"))
    read_json_file(folder, "tokenizer_config.json",
                   [&](const Json& config) { take_tokenizer_config(config, text); });
  if (has_file(folder, "chat_template.jinja"))
    text.chat_template = text_in(folder, "chat_template.jinja");
  for (const char* name : {"generation_config.json", kExportConfig, "config.json"}) {
    if (!text.stop_tokens.empty() || !has_file(folder, name)) continue;
    read_json_file(folder, name, [&](const Json& config) {
      // The library iterates over a single number as over a list of one.
      for (const Json& token :
           field_of(config.contains("model") ? config.at("model") : config, "eos_token_id"))
        text.stop_tokens.push_back(
            static_cast<Token>(integer_of(token, "eos_token_id", 0, INT32_MAX)));
    });
  }
  return text;
}

void refuse_lfs_pointer(ByteSpan contents) {
  if (as_text(contents).starts_with("version https://git-lfs"))
    bad_input("is a Git LFS pointer; get the real file with `git lfs pull`");
}

}  // namespace tg::language
