#include "language/files/gguf.hpp"

#include "base/math.hpp"
#include "graph/ops/rules.hpp"
#include "language/files/gguf_parts.hpp"
#include "language/files/tensor_names.hpp"

namespace tg::language {
namespace {

constexpr TensorName kGgufNames[] = {{"token_embd", "embedding"}, {"position_embd", "positions"},
                                     {"output_norm", "norm"},     {"output", "head"},
                                     {"rope_freqs", "slowing"},   {"attn_norm", "attention_norm"},
                                     {"attn_q", "query"},         {"attn_k", "key"},
                                     {"attn_v", "value"},         {"attn_qkv", kJoinedAttention},
                                     {"attn_output", "output"},   {"attn_q_norm", "query_norm"},
                                     {"attn_k_norm", "key_norm"}, {"ffn_norm", "mlp_norm"},
                                     {"ffn_gate", "gate"},        {"ffn_up", "up"},
                                     {"ffn_down", "down"}};

/// Reads the metadata and the list of tensors, which must end within kMaxJsonBytes.
class GgufHeader {
 public:
  struct Entry {
    std::string name;
    Shape shape;
    uint32_t type;
    uint64_t offset;
  };

  explicit GgufHeader(ByteSpan file) : file_(file) {
    constexpr uint64_t kMostTensors = 32 * kMaxLayers;
    take(4);
    if (const auto version = number<uint32_t>(); version != 2 && version != 3)
      unsupported("it has GGUF version {}, and we read 2 and 3, little-endian", version);
    const auto tensor_count = number<uint64_t>();
    if (tensor_count > kMostTensors)
      bad_input("it has {} tensors, past the limit of {}", tensor_count, kMostTensors);
    for (auto left = number<uint64_t>(); left > 0; --left) {
      const std::string key = text();
      metadata[key] = value(number<uint32_t>(), true);
    }
    while (entries.size() < tensor_count) entries.push_back(entry());
    const Json& stated = field_of(metadata, "general.alignment");
    const size_t alignment = stated.is_null() ? 32 : integer_of(stated, "alignment", 1, 1 << 20);
    data = file.subspan(std::min(round_up(at_, alignment), file.size()));
  }

  Json metadata = Json::object();
  std::vector<Entry> entries;
  ByteSpan data;

 private:
  ByteSpan take(uint64_t count) {
    if (count > file_.size() - at_) bad_input("is cut short, or its header is damaged");
    if (at_ + count > kMaxJsonBytes)
      bad_input("its header is larger than the limit of {}", size_text(kMaxJsonBytes));
    return file_.subspan(std::exchange(at_, at_ + count), count);
  }

  template <class T>
  T number() {
    return load<T>(take(sizeof(T)).data());
  }
  std::string text() { return std::string(as_text(take(number<uint64_t>()))); }

  Json value(uint32_t type, bool may_be_list) {
    constexpr int64_t kMostValues = 1 << 23;
    if (++values_ > kMostValues) bad_input("its metadata has over {} values", kMostValues);
    switch (type) {
      case 0:
        return number<uint8_t>();
      case 1:
        return number<int8_t>();
      case 2:
        return number<uint16_t>();
      case 3:
        return number<int16_t>();
      case 4:
        return number<uint32_t>();
      case 5:
        return number<int32_t>();
      case 6:
        return number<float>();
      case 7:
        return number<uint8_t>() != 0;
      case 8:
        return text();
      case 9:
        if (!may_be_list) unsupported("its metadata has lists within lists");
        return list();
      case 10:
        return number<uint64_t>();
      case 11:
        return number<int64_t>();
      case 12:
        return number<double>();
      default:
        bad_input("its metadata has a value of the unknown type {}", type);
    }
  }

  Json list() {
    const auto type = number<uint32_t>();
    Json items = Json::array();
    for (auto left = number<uint64_t>(); left > 0; --left) items.push_back(value(type, false));
    return items;
  }

  /// The file lists extents from the innermost on.
  Entry entry() {
    Entry made{text()};
    const auto rank = number<uint32_t>();
    ops::expect_range("rank of a tensor", rank, 1, 4);
    for (uint32_t axis = 0; axis < rank; ++axis)
      made.shape.insert(made.shape.begin(), number<int64_t>());
    made.type = number<uint32_t>();
    made.offset = number<uint64_t>();
    return made;
  }

  ByteSpan file_;
  size_t at_ = 0;
  int64_t values_ = 0;
};

class GgufReader {
 public:
  GgufReader(const MappedFile& file, ThreadPool& pool)
      : file_(file), header_(file.bytes()), pool_(pool) {}

  Model read() && {
    family_ = header_.metadata.at("general.architecture");
    const bool is_gpt2 = family_ == "gpt2";
    if (!is_gpt2 && family_ != "llama" && family_ != "qwen2" && family_ != "qwen3")
      unsupported("its architecture is {}; supported are llama, qwen2, qwen3 and gpt2",
                  quote(family_));
    if (field_of(header_.metadata, "split.count") > 1)
      unsupported("it is one of several parts; merge them first");
    decoder_ = {
        count("block_count"), count("attention.head_count"), count("context_length"),
        field(is_gpt2 ? "attention.layer_norm_epsilon" : "attention.layer_norm_rms_epsilon"),
        is_gpt2 ? Decoder::Activation::GeluTanh : Decoder::Activation::Silu};
    head_size_ = field("attention.key_length").is_null()
                     ? count("embedding_length") / decoder_.heads
                     : count("attention.key_length");
    if (field("attention.sliding_window") > 0)
      decoder_.most_positions =
          std::min(decoder_.most_positions, count("attention.sliding_window"));
    for (const GgufHeader::Entry& entry : header_.entries) {
      in_context([&] { return "tensor " + quote(entry.name); }, [&] { add_tensor(entry); });
      file_.evict();
    }
    if (!is_gpt2) add_frequencies();
    return model_of(std::move(decoder_), gguf_text_setup(header_.metadata));
  }

 private:
  const Json& field(const std::string& name) const {
    return field_of(header_.metadata, family_ + "." + name);
  }
  int64_t count(const std::string& name) const {
    return integer_of(field(name), name, 1, INT32_MAX);
  }

  void add_tensor(const GgufHeader::Entry& entry) {
    const GgufType type = gguf_type(entry.type);
    const int64_t columns = entry.shape.back();
    const uint64_t size = element_count(entry.shape) / type.weights * type.bytes;
    if (columns % type.weights != 0) bad_input("its rows are no whole blocks");
    if (entry.offset > header_.data.size() || size > header_.data.size() - entry.offset)
      bad_input("it lies past the end of the file, which is cut short");
    // Tensors that share bytes would let a small file ask for much memory.
    if ((total_bytes_ += size) > header_.data.size()) bad_input("it overlaps others");
    const ByteSpan stored = header_.data.subspan(entry.offset, size);
    const std::string name = own_name(entry.name, "blk.", kGgufNames);
    // Llama's files have the two elements that are turned together as neighbours in each head.
    const std::string stem = name.substr(0, name.rfind(".bias"));
    const bool is_paired =
        family_ == "llama" && (stem.ends_with(".query") || stem.ends_with(".key"));
    if (is_paired && (head_size_ < 2 || head_size_ % 2 != 0 || entry.shape[0] % head_size_ != 0))
      bad_input("its rows are no whole heads of pairs");
    const auto source = [&](int64_t row) {
      if (!is_paired) return row;
      const int64_t place = row % head_size_;
      return row - place + place % (head_size_ / 2) * 2 + place / (head_size_ / 2);
    };
    const auto vector = [&] {
      if (!type.dtype) unsupported("it is a quantised vector");
      const std::vector<float> numbers =
          StoredFloats{*type.dtype, entry.shape, stored}.widened().reals();
      Tensor ordered = Tensor::zeros({DType::F32, entry.shape});
      for (int64_t i = 0; i < columns; ++i) ordered.as<float>()[i] = numbers[source(i)];
      return ordered;
    };
    add_parts(decoder_, name, entry.shape, false, vector, [&](int64_t first, int64_t rows) {
      return gguf_matrix(
          type, stored, rows, columns, [&](int64_t row) { return source(first + row); }, pool_);
    });
  }

  void add_frequencies() {
    const Json& scaling = field("rope.scaling.type");
    if (!scaling.is_null() && scaling != "none" && scaling != "linear")
      unsupported("its rotary positions of the type {} are not supported",
                  quote(scaling.get<std::string>()));
    if (!field("rope.dimension_count").is_null() && field("rope.dimension_count") != head_size_)
      unsupported("it turns only a part of each head");
    std::vector<float> frequencies = rotary_frequencies(
        field_or(header_.metadata, family_ + ".rope.freq_base", 1e4), head_size_);
    const auto slowing = decoder_.tensors.extract("slowing");
    if (slowing && slowing.mapped().type.shape != Shape{std::ssize(frequencies)})
      bad_input("its factors for the rotary frequencies do not fit its heads");
    for (size_t i = 0; i < frequencies.size(); ++i) {
      if (scaling == "linear") frequencies[i] /= field("rope.scaling.factor").get<float>();
      if (slowing) frequencies[i] /= slowing.mapped().as<float>()[i];
    }
    decoder_.tensors["frequencies"] = Tensor::from_floats({std::ssize(frequencies)}, frequencies);
  }

  const MappedFile& file_;
  GgufHeader header_;
  ThreadPool& pool_;
  std::string family_;
  int64_t head_size_ = 0;
  uint64_t total_bytes_ = 0;
  Decoder decoder_;
};

}  // namespace

Model read_gguf(const MappedFile& file, ThreadPool& pool) {
  return labels::as_document("a language model's GGUF file",
                             [&] { return GgufReader(file, pool).read(); });
}

}  // namespace tg::language
