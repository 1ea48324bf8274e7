#include "graph/ops/loop.hpp"

#include <algorithm>

#include "graph/ops/rules.hpp"

namespace tg::ops {
namespace {

/// Counts the iterations of the outermost running loop and of all within it.
class IterationCounter {
 public:
  IterationCounter() {
    if (state().depth++ == 0) state().iterations = 0;
  }
  IterationCounter(const IterationCounter&) = delete;
  IterationCounter& operator=(const IterationCounter&) = delete;
  ~IterationCounter() { --state().depth; }

  static void count() {
    if (++state().iterations > kMaxIterations)
      bad_input("it runs past the limit of {} iterations", kMaxIterations);
  }

 private:
  struct State {
    int depth = 0;
    int64_t iterations = 0;
  };

  static State& state() {
    thread_local State current;
    return current;
  }
};

}  // namespace

void Loop::fields(FieldVisitor& visitor) {
  visitor.field("body", body);
  visitor.field("carried", carried);
  visitor.field("rows", rows);
}

std::vector<TensorType> Loop::infer(Types inputs) const {
  expect_inputs(inputs, 2, kMaxAttribute);
  expect_number("limit", inputs[0]);
  expect_number("condition", inputs[1]);
  expect_range("count of carried values", carried, 0, std::ssize(inputs) - 2);
  expect_range("count of rows", rows, 0, kMaxIterations);
  if (!body || std::ssize(body->outputs) <= carried) bad_input("its body lacks outputs");
  const TensorType counter{DType::I64, {}};
  std::vector<TensorType> arguments(inputs.begin() + 1, inputs.end());
  arguments[0] = counter;
  expect_types("body's inputs", body->types(body->inputs), arguments);
  std::vector<TensorType> outputs = body->types(body->outputs);
  expect_number("body's condition", outputs[0]);
  outputs.erase(outputs.begin());
  expect_types("carried results", std::span(outputs).first(carried), inputs.subspan(2, carried));
  for (TensorType& stacked : std::span(outputs).subspan(carried)) {
    Shape shape = stacked.shape;
    shape.insert(shape.begin(), rows);
    stacked = one_output(stacked, std::move(shape))[0];
  }
  outputs.push_back(counter);
  return outputs;
}

void Loop::verify(Types inputs, Types outputs) const {
  expect_types("outputs", outputs, infer(inputs));
  tg::verify(*body);
}

std::optional<std::string> Loop::obstacle(Types, Types) const { return subgraph_obstacle(*this); }

int64_t Loop::iterate(int64_t limit, bool goes_on, FunctionRef<int64_t, bool&> run_body) const {
  const IterationCounter counter;
  const bool scans = std::ssize(body->outputs) > carried + 1;
  int64_t iteration = 0;
  for (; goes_on && iteration < limit; ++iteration) {
    IterationCounter::count();
    if (scans && iteration == rows)
      bad_input("it runs past the {} iterations that its outputs hold", rows);
    run_body(iteration, goes_on);
  }
  return iteration;
}

void Loop::evaluate(Tensors inputs, Tensors outputs) const {
  std::vector<Tensor> arguments(inputs.begin() + 1, inputs.end());
  const int64_t count =
      iterate(inputs[0].ints()[0], inputs[1].ints()[0] != 0, [&](int64_t iteration, bool& goes_on) {
        arguments[0] = Tensor::from_ints({DType::I64, {}}, {&iteration, 1});
        const std::vector<Tensor> results = tg::evaluate(*body, arguments);
        goes_on = results[0].ints()[0] != 0;
        std::copy_n(results.begin() + 1, carried, arguments.begin() + 1);
        for (size_t i = carried + 1; i < results.size(); ++i) {
          const ByteSpan row = results[i].bytes();
          std::copy(row.begin(), row.end(),
                    outputs[i - 1].storage->begin() + iteration * std::ssize(row));
        }
      });
  for (int64_t i = 0; i < carried; ++i) *outputs[i].storage = *arguments[i + 1].storage;
  outputs.back().set_ints({&count, 1});
}

}  // namespace tg::ops
