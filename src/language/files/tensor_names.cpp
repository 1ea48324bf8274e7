#include "language/files/tensor_names.hpp"

#include "base/error.hpp"
#include "base/text.hpp"

namespace tg::language {

std::string own_name(const std::string& name, std::string_view layers,
                     std::span<const TensorName> names) {
  const size_t start = name.starts_with(layers) ? name.find('.', layers.size()) + 1 : 0;
  const size_t dot = std::min(name.rfind('.'), name.size());
  const std::string ending = name.substr(dot);
  const auto found = std::ranges::find(names, name.substr(start, dot - start), &TensorName::theirs);
  if (found == names.end() || (ending != ".weight" && ending != ".bias"))
    unsupported("its tensor {} has no use that we know", quote(name));
  const std::string layer =
      start == 0 ? "" : "layers." + name.substr(layers.size(), start - layers.size());
  return layer + std::string(found->ours) + (ending == ".bias" ? ending : "");
}

void add_parts(Decoder& decoder, const std::string& name, const Shape& shape, bool transposed,
               const std::function<Tensor()>& vector,
               const std::function<Tensor(int64_t first, int64_t rows)>& matrix) {
  // A few rows or columns would be padded to a whole panel or step, at many times their size.
  constexpr int64_t kLeastExtent = 4;
  if (shape.empty() || shape.size() > 2 ||
      std::ranges::min(shape) < (shape.size() == 2 ? kLeastExtent : 1))
    bad_input("its tensor for {} has the shape {}", quote(name), list_text(shape));
  std::vector<std::string> names{name};
  if (const size_t at = name.find(kJoinedAttention); at != std::string::npos) {
    names.clear();
    for (const char* part : {"query", "key", "value"})
      names.push_back(std::string(name).replace(at, kJoinedAttention.size(), part));
  }
  const int64_t all = transposed ? shape.back() : shape.front();
  const int64_t rows = all / std::ssize(names);
  if (all % std::ssize(names) != 0) bad_input("its tensor for {} has no thirds", quote(name));
  for (int64_t first = 0; const std::string& own : names) {
    if (decoder.has(own)) bad_input("it has two tensors for {}", quote(own));
    decoder.tensors[own] =
        shape.size() == 2 ? matrix(first, rows)
                          : Tensor::from_floats({rows}, vector().as<float>().subspan(first, rows));
    first += rows;
  }
}

}  // namespace tg::language
