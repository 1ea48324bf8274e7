#include "language/files/package.hpp"

#include "base/aligned_bytes.hpp"
#include "base/math.hpp"
#include "graph/ops/rules.hpp"
#include "language/files/open.hpp"
#include "language/fixed_runner.hpp"
#include "language/json.hpp"
#include "runtime/sections.hpp"

namespace tg::language {
namespace {

/// Decoding then reads the file from its start to its end.
std::vector<std::string> in_order_of_use(const Decoder& decoder) {
  std::vector<std::string> names;
  std::map<std::string, Tensor> left = decoder.tensors;
  const Graph graph = graph_of(decoder, {.positions = 1});
  for (auto value = graph.values.rbegin(); value != graph.values.rend(); ++value) {
    if (value->is_constant() && left.erase(value->name) > 0) names.push_back(value->name);
  }
  return {names.rbegin(), names.rend()};
}

template <class Enum>
Enum named(const Json& name, std::span<const char* const> names) {
  const auto found = std::ranges::find(names, name.get<std::string>());
  if (found == names.end())
    unsupported("it has {}, which only a later release knows", quote(name.get<std::string>()));
  return static_cast<Enum>(found - names.begin());
}

TensorType stored_type(const Json& entry) {
  TensorType type;
  for (const Json& extent : entry.at("shape"))
    type.shape.push_back(integer_of(extent, "extent", 1, kMaxTensorBytes));
  if (entry.contains("element")) {
    type.blocks = {named<BlockFormat::Element>(entry.at("element"), kBlockElements),
                   integer_of(entry.at("group"), "group", 1, kMaxTensorBytes),
                   entry.at("wide_scales"), entry.at("offsets")};
  }
  verify(type);
  return type;
}

/// Adds the model's three sections to others. Its JSON gets the section `index_name`.
Bytes with_model(std::vector<SectionParts> sections, std::string_view index_name,
                 const Decoder& decoder, const std::vector<std::string>& names,
                 const TextSetup& text) {
  static constexpr uint8_t kPadding[kCacheLine] = {};
  Json index{{"layers", decoder.layers},
             {"heads", decoder.heads},
             {"positions", decoder.most_positions},
             {"epsilon", decoder.epsilon},
             {"activation", kActivations[static_cast<int>(decoder.activation)]},
             {"chat_template", text.chat_template},
             {"begin_text", text.begin_text},
             {"end_text", text.end_text},
             {"stop_tokens", text.stop_tokens}};
  std::vector<ByteSpan> weights;
  for (const std::string& name : names) {
    const Tensor& tensor = decoder.at(name);
    Json& entry = index["tensors"].emplace_back(Json{{"name", name}, {"shape", tensor.type.shape}});
    if (const std::optional<BlockFormat>& format = tensor.type.blocks) {
      entry.update({{"element", kBlockElements[static_cast<int>(format->element)]},
                    {"group", format->group},
                    {"wide_scales", format->has_wide_scales},
                    {"offsets", format->has_offsets}});
    }
    const size_t size = weights.emplace_back(tensor.bytes()).size();
    weights.emplace_back(kPadding, round_up(size, kCacheLine) - size);
  }
  const std::string tokenizer =
      read_json(as_bytes(text.tokenizer), "JSON", [](const Json& file) { return file.dump(); });
  const std::string listed = index.dump(-1, ' ', false, Json::error_handler_t::replace);
  sections.insert(sections.end(), {{index_name, {as_bytes(listed)}},
                                   {"tokenizer", {as_bytes(tokenizer)}},
                                   {"weights", weights}});
  return write_sections(sections, kMaxModelBytes);
}

std::pair<Decoder, TextSetup> read_parts(const std::shared_ptr<const MappedFile>& file,
                                         std::string_view index_name) {
  return read_json(
      find_section(file->bytes(), index_name), "a language model's package",
      [&](const Json& index) {
        Decoder decoder{integer_of(index.at("layers"), "count of layers", 1, kMaxLayers),
                        integer_of(index.at("heads"), "count of heads", 1, INT32_MAX),
                        integer_of(index.at("positions"), "context length", 1, kMaxPositions),
                        index.at("epsilon"),
                        named<Decoder::Activation>(index.at("activation"), kActivations)};
        ByteSpan rest = find_section(file->bytes(), "weights");
        if ((rest.data() - file->bytes().data()) % kCacheLine != 0)
          bad_input("its weights are not aligned");
        for (const Json& entry : index.at("tensors")) {
          const TensorType type = stored_type(entry);
          const int64_t padded = round_up(type.bytes(), kCacheLine);
          if (padded > std::ssize(rest)) bad_input("a tensor lies outside its section");
          decoder.tensors[entry.at("name")] = {
              type, std::make_shared<TensorBytes>(rest.first(type.bytes()), file)};
          rest = rest.subspan(padded);
        }
        TextSetup text{std::string(as_text(find_section(file->bytes(), "tokenizer"))),
                       index.at("chat_template"), index.at("begin_text"), index.at("end_text")};
        for (const Json& token : index.at("stop_tokens"))
          text.stop_tokens.push_back(
              static_cast<Token>(integer_of(token, "stop token", 0, INT32_MAX)));
        return std::pair(std::move(decoder), std::move(text));
      });
}

}  // namespace

Bytes write_package(const Decoder& decoder, const TextSetup& text) {
  return with_model({}, kLanguageSection, decoder, in_order_of_use(decoder), text);
}

Model read_package(const std::shared_ptr<const MappedFile>& file) {
  check_sections(file->bytes());
  auto [decoder, text] = read_parts(file, kLanguageSection);
  return model_of(std::move(decoder), std::move(text));
}

Bytes write_compiled(const Bundle& graphs, const Decoder& host, const TextSetup& text) {
  std::vector<std::string> names;
  for (const auto& entry : host.tensors) names.push_back(entry.first);
  const Bytes bundle = graphs.to_bytes();
  return with_model(sections_of(bundle), kCompiledSection, host, names, text);
}

Model read_compiled(const std::shared_ptr<const MappedFile>& file, const Simulate& simulate) {
  const std::shared_ptr<const Bundle> graphs = Bundle::open("", file);
  if (graphs->size() != 2) bad_input("it must have a decode graph and a prompt graph");
  const std::pair<Decoder, TextSetup> parts = read_parts(file, kCompiledSection);
  ops::expect_rank("embedding", parts.first.at("embedding").type, 2);
  return {.text = parts.second,
          .most_positions = parts.first.most_positions,
          .runner =
              [=, host = parts.first](int64_t positions, ThreadPool& pool) {
                const auto executor = [=, &pool](size_t variant) {
                  return simulate({graphs->main_plan(variant).graph, graphs->target()}, pool);
                };
                return std::make_unique<FixedRunner>(host, positions, executor(0),
                                                     [executor] { return executor(1); });
              },
          .is_simulated = graphs->target().npu.has_value()};
}

}  // namespace tg::language
