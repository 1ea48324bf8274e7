#include "formats/tosa/call.hpp"

#include <cmath>

#include "base/text.hpp"
#include "base/words.hpp"
#include "formats/nibbles.hpp"
#include "graph/ops/rules.hpp"

namespace tg::tosa {
namespace {

template <class Table>
void index_by_name(const flatbuffers::Vector<flatbuffers::Offset<Table>>* list,
                   std::unordered_map<std::string_view, const Table*>& index,
                   onnx::Import& import) {
  if (!list) return;
  for (const Table* one : *list) {
    const std::string_view name = flatbuffers::GetStringView(one->name());
    import.spend(1 + std::ssize(name) / 256);
    if (!index.emplace(name, one).second) bad_input("it declares {} twice", quote(name));
  }
}

DType dtype_of(fb::Type type) {
  switch (type) {
    case fb::Type::BOOL:
      return DType::Bool;
    case fb::Type::INT4:
    case fb::Type::INT8:
      return DType::I8;
    case fb::Type::INT16:
      return DType::I16;
    case fb::Type::INT32:
      return DType::I32;
    case fb::Type::INT48:
      return DType::I64;
    case fb::Type::FP32:
      return DType::F32;
    case fb::Type::FP16:
      return DType::F16;
    default:
      const std::string_view name = fb::EnumNameType(type);
      unsupported("the element type {} is not read",
                  name.empty() ? std::to_string(static_cast<uint32_t>(type)) : name);
  }
}

/// A writer may pad the bytes.
ByteSpan leading_bytes(const flatbuffers::Vector<uint8_t>* data, int64_t count,
                       std::string_view name) {
  const ByteSpan all = data ? ByteSpan(data->data(), data->size()) : ByteSpan();
  if (std::ssize(all) < count)
    bad_input("the constant {} has {} bytes, and needs {}", quote(name), all.size(), count);
  return all.first(count);
}

/// The little-endian signed numbers of `width` bytes each.
Shape signed_numbers(ByteSpan bytes, size_t width) {
  Shape numbers;
  for (size_t at = 0; at < bytes.size(); at += width) {
    uint64_t bits = 0;
    for (size_t i = 0; i < width; ++i) bits |= uint64_t{bytes[at + i]} << 8 * (8 - width + i);
    numbers.push_back(static_cast<int64_t>(bits) >> 8 * (8 - width));
  }
  return numbers;
}

}  // namespace

Declarations::Declarations(const fb::Block& block, onnx::Import& import) {
  index_by_name(block.tensors(), tensors_, import);
  index_by_name(block.shapes(), shapes_, import);
}

const fb::Tensor& Declarations::tensor(std::string_view name) const {
  const auto found = tensors_.find(name);
  if (found == tensors_.end()) bad_input("it declares no tensor {}", quote(name));
  return *found->second;
}

TensorType Declarations::type(std::string_view name) const {
  const fb::Tensor& declared = tensor(name);
  if (declared.is_variable()) unsupported("{} is a variable, which is not read", quote(name));
  TensorType type{dtype_of(declared.type())};
  if (declared.shape())
    type.shape =
        list_of(declared.shape(), std::min<size_t>(declared.shape()->size(), kMaxRank), "shape");
  if (declared.is_unranked() || std::ranges::count(type.shape, -1) > 0)
    unsupported("the shape of {} is open; resolve it before writing the file", quote(name));
  verify(type);
  return type;
}

Shape Declarations::shape_value(std::string_view name) const {
  const auto found = shapes_.find(name);
  if (found == shapes_.end()) bad_input("it declares no shape {}", quote(name));
  const int64_t length = found->second->rank();
  ops::expect_range("length of a shape", length, 0, 2 * kMaxRank);
  return signed_numbers(leading_bytes(found->second->data(), length * 8, name), 8);
}

bool Declarations::has_contents(std::string_view name) const {
  const auto found = tensors_.find(name);
  return found != tensors_.end() && found->second->data() && found->second->data()->size() > 0;
}

Tensor Declarations::contents(std::string_view name) const {
  constexpr int64_t kInt48Bytes = 6;
  const TensorType all = type(name);
  const int64_t count = all.elements();
  const auto bytes = [&](int64_t size) { return leading_bytes(tensor(name).data(), size, name); };
  if (tensor(name).type() == fb::Type::INT4)
    return Tensor::from_bytes(all, unpacked_nibbles(bytes((count + 1) / 2), count));
  if (all.dtype == DType::I64)
    return Tensor::from_ints(all, signed_numbers(bytes(count * kInt48Bytes), kInt48Bytes));
  const ByteSpan stored = bytes(all.bytes());
  return Tensor::from_bytes(all, {stored.begin(), stored.end()});
}

TensorType labelled(TensorType type, Label label) {
  if (is_float(type.dtype) || type.dtype == DType::Bool || byte_width(type.dtype) > 2) return type;
  if (label.is_unsigned) type.dtype = byte_width(type.dtype) == 1 ? DType::U8 : DType::U16;
  type.quant = Quantisation::per_tensor(1, label.zero_point);
  return type;
}

ValueId cast_to(Builder& builder, ValueId x, const TensorType& encoding) {
  return builder.cast(x, encoding.dtype, encoding.quant);
}

ValueId without_label(Builder& builder, ValueId x) { return builder.cast(x, builder.dtype(x)); }

std::string_view Call::name(size_t index) const {
  if (index >= count())
    bad_input("it has only {}", count_text(static_cast<int64_t>(count()), "input"));
  return op.inputs()->Get(static_cast<uint32_t>(index))->string_view();
}

const Imported& Call::imported(size_t index) const {
  const auto found = known.find(name(index));
  if (found == known.end()) bad_input("nothing before it gives its input {}", quote(name(index)));
  return found->second;
}

ValueId Call::x(size_t index) const {
  const ValueId value = imported(index).value;
  const TensorType type = labelled(declared.type(name(index)));
  const bool suits = builder.dtype(value) == type.dtype &&
                     builder.type(value).quant.has_value() == type.quant.has_value();
  return suits ? value : cast_to(builder, value, type);
}

ValueId Call::centred(size_t index, size_t operand) const {
  return cast_to(builder, x(index), labelled(builder.type(x(index)), {zero_point(operand)}));
}

Shape Call::constants(size_t index) const {
  const ValueId value = imported(index).value;
  if (!builder.is_constant(value)) unsupported("its operand {} is no constant", quote(name(index)));
  if (is_float(builder.dtype(value))) bad_input("its operand {} is no integer", quote(name(index)));
  return builder.contents(value).ints();
}

int32_t Call::zero_point(size_t index, bool is_unsigned) const {
  const DType dtype = builder.dtype(imported(index).value);
  if (is_float(dtype)) return 0;
  const Shape numbers = constants(index);
  if (numbers.size() != 1 || (byte_width(dtype) > 2 && numbers[0] != 0))
    bad_input("{} is no zero point", quote(name(index)));
  if (!is_unsigned) return static_cast<int32_t>(numbers[0]);
  return byte_width(dtype) == 1 ? static_cast<uint8_t>(numbers[0])
                                : static_cast<uint16_t>(numbers[0]);
}

Shape Call::shape(size_t index, std::optional<size_t> length) const {
  Shape numbers = declared.shape_value(name(index));
  if (numbers.size() != length.value_or(numbers.size()))
    bad_input("its operand {} has {} numbers, and needs {}", quote(name(index)), numbers.size(),
              *length);
  for (const int64_t number : numbers) ops::expect_range("operand", number, -INT32_MAX, INT32_MAX);
  return numbers;
}

TensorType Call::result() const { return declared.type(op.outputs()->Get(0)->string_view()); }

int64_t Call::axis() const {
  const int64_t axis = attributes<fb::AlongAxis>().axis();
  ops::expect_axis(axis, builder.type(x()));
  return axis;
}

Shape list_of(const flatbuffers::Vector<int32_t>* list, size_t length, std::string_view what) {
  const size_t found = list ? list->size() : 0;
  if (found != length) bad_input("its {} has {} numbers, and may have {}", what, found, length);
  return list ? Shape(list->begin(), list->end()) : Shape();
}

ValueId ignoring_nans(Builder& builder, ValueId x, bool takes_least,
                      const std::function<ValueId(ValueId)>& reduce) {
  const double sign = takes_least ? 1 : -1;
  const ValueId loser = builder.scalar(sign * INFINITY, x);
  const ValueId is_number = builder.compare(ops::Compare::Kind::Equal, x, x);
  const ValueId found = reduce(builder.select(is_number, x, loser));
  const ValueId witness = reduce(builder.select(is_number, builder.scalar(0, x), loser));
  return builder.select(builder.compare(ops::Compare::Kind::Equal, witness, loser),
                        builder.scalar(NAN, x), found);
}

Imported with_sums(const Call& call, const std::function<ValueId(const Finish&)>& make,
                   bool takes_channels) {
  const auto finished = [=, &builder = call.builder](Finish finish) {
    const bool is_wide = byte_width(finish.type.dtype) > 2;
    if (is_wide) finish.type.quant = Quantisation::per_tensor(1, 0);
    const ValueId result = make(finish);
    return is_wide ? without_label(builder, result) : result;
  };
  Imported sums = finished({{}, call.result()});
  sums.finished = [=](const Finish& finish) -> std::optional<ValueId> {
    if ((finish.op.is_per_channel() && !takes_channels) || finish.type.dtype == DType::U16)
      return std::nullopt;
    return finished(finish);
  };
  return sums;
}

ValueId with_exact_scales(Builder& builder, ValueId weights, const Finish& finish) {
  const TensorType type = builder.type(weights);
  if (!type.quant) bad_input("its operand {} must have 8 or 16 bits", describe(type));
  Quantisation quant{.exact_rounding = finish.op.rounding};
  for (int64_t channel = 0; channel < std::ssize(finish.op.shifts); ++channel) {
    const Scale scale = quant.exact.emplace_back(finish.op.of(channel).scale);
    quant.scales.push_back(std::ldexp(static_cast<float>(scale.multiplier), -scale.shift));
    quant.zero_points.push_back(type.quant->zero_point());
  }
  return builder.cast(weights, type.dtype, quant);
}

}  // namespace tg::tosa
