#include "language/model.hpp"

#include "base/text.hpp"
#include "graph/ops/rules.hpp"

namespace tg::language {

Model model_of(Decoder decoder, TextSetup text) {
  ops::expect_range("count of layers", decoder.layers, 1, kMaxLayers);
  ops::expect_range("context length", decoder.most_positions, 1, kMaxPositions);
  if (!(decoder.epsilon > 0 && decoder.epsilon < 1))
    bad_input("the epsilon of its norms is {}", decoder.epsilon);
  ops::expect_rank("embedding", decoder.at("embedding").type, 2);
  if (!decoder.has("frequencies")) {
    ops::expect_rank("positions", decoder.at("positions").type, 2);
    decoder.most_positions =
        std::min(decoder.most_positions, decoder.at("positions").type.shape[0]);
  }
  const Graph graph = graph_of(decoder, {.positions = 1});
  // A tensor that is left out may be what the results depend on.
  std::map<std::string, Tensor> unused = decoder.tensors;
  for (const Value& value : graph.values) {
    if (value.is_constant()) unused.erase(value.name);
  }
  if (!unused.empty())
    unsupported("its tensor {} has no use that we know", quote(unused.begin()->first));
  if (decoder.vocabulary() > decoder.at("embedding").type.shape[0])
    bad_input("its head gives more tokens than its embedding takes");
  return {std::move(text), decoder.most_positions, decoder,
          [decoder](int64_t positions, ThreadPool& pool) {
            return std::make_unique<HostRunner>(decoder, positions, pool);
          }};
}

}  // namespace tg::language
