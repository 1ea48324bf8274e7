#include <numbers>
#include <set>

#include "graph/ops/rules.hpp"
#include "language/files/json_file.hpp"
#include "language/files/open.hpp"
#include "language/files/safetensors.hpp"
#include "language/files/tensor_names.hpp"

namespace tg::language {
namespace {

constexpr TensorName kLlamaNames[] = {{"embed_tokens", "embedding"},
                                      {"norm", "norm"},
                                      {"lm_head", "head"},
                                      {"input_layernorm", "attention_norm"},
                                      {"self_attn.q_proj", "query"},
                                      {"self_attn.k_proj", "key"},
                                      {"self_attn.v_proj", "value"},
                                      {"self_attn.o_proj", "output"},
                                      {"self_attn.q_norm", "query_norm"},
                                      {"self_attn.k_norm", "key_norm"},
                                      {"post_attention_layernorm", "mlp_norm"},
                                      {"mlp.gate_proj", "gate"},
                                      {"mlp.up_proj", "up"},
                                      {"mlp.down_proj", "down"}};

constexpr TensorName kGpt2Names[] = {{"wte", "embedding"},       {"wpe", "positions"},
                                     {"ln_f", "norm"},           {"lm_head", "head"},
                                     {"ln_1", "attention_norm"}, {"attn.c_attn", kJoinedAttention},
                                     {"attn.c_proj", "output"},  {"ln_2", "mlp_norm"},
                                     {"mlp.c_fc", "up"},         {"mlp.c_proj", "down"}};

int64_t count_in(const Json& config, const char* name, int64_t most = INT32_MAX) {
  return integer_of(field_of(config, name), name, 1, most);
}

Decoder::Activation activation_named(const std::string& name) {
  if (name == "silu" || name == "swish") return Decoder::Activation::Silu;
  if (name == "gelu") return Decoder::Activation::Gelu;
  if (name == "gelu_new" || name == "gelu_pytorch_tanh") return Decoder::Activation::GeluTanh;
  unsupported("its activation {} is not supported", quote(name));
}

/// Llama 3 slows the long waves by a factor, keeps the short ones, and blends those between.
float llama3_frequency(const Json& rope, float frequency) {
  const double low = rope.at("low_freq_factor"), high = rope.at("high_freq_factor");
  const double turns = rope.at("original_max_position_embeddings").get<double>() * frequency /
                       (2 * std::numbers::pi);
  const double kept = std::clamp((turns - low) / (high - low), 0.0, 1.0);
  return static_cast<float>(frequency * (kept + (1 - kept) / rope.at("factor").get<double>()));
}

std::vector<float> frequencies_of(const Json& config) {
  const Json& rope =
      field_of(config, config.contains("rope_parameters") ? "rope_parameters" : "rope_scaling");
  if (field_or(rope, "partial_rotary_factor", field_or(config, "partial_rotary_factor", 1.0)) != 1)
    unsupported("it turns only a part of each head");
  const int64_t size =
      field_of(config, "head_dim").is_null()
          ? count_in(config, "hidden_size") / count_in(config, "num_attention_heads")
          : count_in(config, "head_dim");
  std::vector<float> frequencies =
      rotary_frequencies(field_or(rope, "rope_theta", field_or(config, "rope_theta", 1e4)), size);
  const auto type = field_or(rope, "rope_type", field_or<std::string>(rope, "type", "default"));
  if (type != "default" && type != "linear" && type != "llama3")
    unsupported("its rotary positions of the type {} are not supported", quote(type));
  for (float& frequency : frequencies) {
    if (type == "linear") frequency /= rope.at("factor").get<float>();
    if (type == "llama3") frequency = llama3_frequency(rope, frequency);
  }
  return frequencies;
}

Decoder llama_of(const Json& config) {
  Decoder decoder{count_in(config, "num_hidden_layers", kMaxLayers),
                  count_in(config, "num_attention_heads"),
                  count_in(config, "max_position_embeddings", kMaxPositions),
                  field_or(config, "rms_norm_eps", 1e-6F),
                  activation_named(field_or<std::string>(config, "hidden_act", "silu"))};
  // Within its window, sliding attention is the ordinary kind.
  if (field_or(config, "use_sliding_window", true) && !field_of(config, "sliding_window").is_null())
    decoder.most_positions = std::min(decoder.most_positions, count_in(config, "sliding_window"));
  const std::vector<float> frequencies = frequencies_of(config);
  decoder.tensors["frequencies"] = Tensor::from_floats({std::ssize(frequencies)}, frequencies);
  return decoder;
}

Decoder gpt2_of(const Json& config) {
  if (!field_or(config, "scale_attn_weights", true) ||
      field_or(config, "scale_attn_by_inverse_layer_idx", false))
    unsupported("it scales its attention in an unusual way");
  return {count_in(config, "n_layer", kMaxLayers), count_in(config, "n_head"),
          count_in(config, "n_positions", kMaxPositions),
          field_or(config, "layer_norm_epsilon", 1e-5F),
          activation_named(field_or<std::string>(config, "activation_function", "gelu_new"))};
}

class HuggingFaceReader {
 public:
  HuggingFaceReader(const Json& config, ThreadPool& pool) : pool_(pool) {
    const auto type = field_or<std::string>(config, "model_type", "");
    is_gpt2_ = type == "gpt2";
    if (!is_gpt2_ && type != "llama" && type != "mistral" && type != "qwen2" && type != "qwen3")
      unsupported("its model_type is {}; supported are llama, mistral, qwen2, qwen3 and gpt2",
                  quote(type));
    if (config.contains("quantization_config"))
      unsupported("its weights are quantised; give the float model, or a GGUF file");
    decoder = is_gpt2_ ? gpt2_of(config) : llama_of(config);
    is_tied_ = field_or(config, "tie_word_embeddings", is_gpt2_);
  }

  void add_file(const MappedFile& file) {
    for (const auto& [name, stored] : read_safetensors(file.bytes())) {
      // Old checkpoints have these buffers, which follow from the configuration.
      if (name.ends_with(".attn.bias") || name.ends_with(".attn.masked_bias") ||
          name.ends_with(".inv_freq"))
        continue;
      if (!stored) unsupported("its tensor {} is not of float32, float16 or bfloat16", quote(name));
      add_tensor(name, *stored);
      file.evict();
    }
  }

  Decoder decoder;

 private:
  void add_tensor(const std::string& name, const StoredFloats& stored) {
    const std::string_view root = is_gpt2_ ? "transformer." : "model.";
    const std::string own =
        own_name(name.substr(name.starts_with(root) ? root.size() : 0), is_gpt2_ ? "h." : "layers.",
                 is_gpt2_ ? std::span<const TensorName>(kGpt2Names) : kLlamaNames);
    if (own == "head" && is_tied_) return;
    // GPT-2's layers store their matrices as [inputs, outputs].
    const bool transposes = is_gpt2_ && own.starts_with("layers.");
    add_parts(
        decoder, own, stored.shape, transposes, [&] { return stored.widened(); },
        [&](int64_t first, int64_t rows) {
          return stored.matrix(
              rows, [first](int64_t row) { return first + row; }, transposes, pool_);
        });
  }

  ThreadPool& pool_;
  bool is_gpt2_, is_tied_;
};

std::set<std::string> weight_files(const std::string& folder) {
  constexpr const char* kWhole = "model.safetensors";
  constexpr const char* kIndex = "model.safetensors.index.json";
  if (has_file(folder, kWhole)) return {kWhole};
  if (!has_file(folder, kIndex)) {
    bad_input("{}: it has no {}. Pickled weights are never read; save_pretrained() converts them",
              printable(folder), kWhole);
  }
  return read_json_file(folder, kIndex, [](const Json& index) {
    std::set<std::string> names;
    for (const Json& name : index.at("weight_map")) names.insert(name.get<std::string>());
    return names;
  });
}

}  // namespace

Model read_hugging_face(const std::string& folder, ThreadPool& pool) {
  if (!has_file(folder, "config.json"))
    bad_input("{}: is a folder, but not a language model's: it has no config.json",
              printable(folder));
  HuggingFaceReader reader = read_json_file(
      folder, "config.json", [&](const Json& config) { return HuggingFaceReader(config, pool); });
  TextSetup text = read_text_setup(folder);
  for (const std::string& name : weight_files(folder)) {
    const std::string path = path_in(folder, name);
    const std::shared_ptr<const MappedFile> file = map_file(path, kMaxModelBytes);
    in_context([&] { return printable(path); }, [&] { reader.add_file(*file); });
  }
  return in_context([&] { return printable(folder); },
                    [&] { return model_of(std::move(reader.decoder), std::move(text)); });
}

}  // namespace tg::language
