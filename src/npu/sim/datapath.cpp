#include "npu/sim/datapath.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "npu/program/chain.hpp"

namespace tg::sim {
namespace {

Matrix unplaced(Matrix matrix) {
  for (FeatureMap* map : {&matrix.input, &matrix.output, &matrix.addend})
    *map = sim::unplaced(*map);
  matrix.weights = matrix.channel_scales = {};
  matrix.stage.table = {};
  matrix.overlap = 0;
  return matrix;
}

}  // namespace

Datapath::Datapath(const Program& program, const Npu& npu, ThreadPool& pool)
    : program_(program),
      instruction_set_(make_instruction_set(npu)),
      arithmetic_(npu.arithmetic),
      space_{kernels::Workers(pool)},
      reals_(program, pool),
      prepared_(program.instructions.size()) {}

const Bytes& Datapath::compute(size_t index, const Regions& regions) {
  const Instruction& instruction = program_.instructions[index];
  const auto run = [&](const Instruction& kernel) {
    if (const Bytes* table = byte_functions_.table_for(kernel))
      return run_by_table(kernel, *table, regions);
    const auto* matrix = kernel.as<Matrix>();
    matrix ? run_matrix(index, *matrix, regions) : run_vector(index, *kernel.as<Vector>(), regions);
  };
  in_context([&] { return program_.describe(index); },
             [&] {
               if (instruction.kernel()->chain.empty()) return run(instruction);
               std::vector<Instruction>& members = members_[index];
               if (members.empty()) members = members_of(instruction);
               if (chained_.size() < members.size()) chained_.resize(members.size());
               for (size_t i = 0; i < members.size(); ++i) {
                 run(members[i]);
                 if (i + 1 < members.size()) chained_[i] = output_;
               }
             });
  return output_;
}

void Datapath::run_matrix(size_t index, const Matrix& matrix, const Regions& regions) {
  if (matrix.kind != Matrix::Kind::Load) gather(regions, matrix.input, input_);
  if (matrix.kind != Matrix::Kind::Load && matrix.upscale != Matrix::Upscale::None) upscale(matrix);
  if (!matrix.multiplies() || matrix.shares_accumulators())
    return run_by_sums(index, matrix, regions);
  if (matrix.has_weights()) {
    prepare(index, matrix, regions).run(input_, output_, space_);
  } else {
    gather(regions, matrix.factor, spare_);
    multiply(matrix, input_, spare_, arithmetic_, output_, space_);
  }
  finish_output(matrix, regions);
}

void Datapath::run_by_table(const Instruction& kernel, ByteSpan table, const Regions& regions) {
  std::array<ByteSpan, 2> operands;
  if (const auto* matrix = kernel.as<Matrix>()) {
    gather(regions, matrix->input, input_);
    if (matrix->upscale != Matrix::Upscale::None) upscale(*matrix);
    operands[0] = input_;
  } else {
    size_t next = 0;
    for (const Vector::Operand& operand : kernel.as<Vector>()->operands) {
      if (operand.constant) continue;
      Bytes& bytes = operand.member ? chained_[*operand.member] : next == 0 ? input_ : spare_;
      if (!operand.member) gather(regions, operand.map, bytes);
      operands[next++] = bytes;
    }
  }
  look_up(table, operands[0], operands[1], output_);
  finish_output(*kernel.kernel(), regions);
}

void Datapath::finish_output(const Kernel& kernel, const Regions& regions) {
  const OutputStage& stage = kernel.stage;
  if (stage.function == OutputStage::Function::None) return;
  if (stage.function == OutputStage::Function::Table && byte_width(kernel.output.type) == 1) {
    // Entries start at the index's lowest value, which for int8 is the byte 128.
    const ByteSpan entries = bytes_of(regions, stage.table);
    spare_.assign(entries.begin(), entries.end());
    std::rotate(spare_.begin(), spare_.begin() - lowest(stage.index_type), spare_.end());
    return look_up(spare_, output_, {}, output_);
  }
  widen(output_, output_range(kernel).type, 0, results_);
  finish(kernel, regions);
}

void Datapath::upscale(const Matrix& matrix) {
  const FeatureMap& input = matrix.input;
  const Extent shape = upscaled_shape(matrix);
  zero_.assign(shape.channels * byte_width(input.type), 0);
  a_.assign(shape.channels, input.zero_point);
  if (!is_float(input.type)) narrow(a_, input.type, zero_);
  spare_ = input_;
  input_.clear();
  for (int64_t y = 0; y < shape.height; ++y) {
    for (int64_t x = 0; x < shape.width; ++x) {
      const bool inserted = matrix.upscale == Matrix::Upscale::Zeros && (y % 2 || x % 2);
      const size_t at = (y / 2 * input.shape.width + x / 2) * zero_.size();
      append_bytes(input_, inserted ? ByteSpan(zero_) : ByteSpan(spare_).subspan(at, zero_.size()));
    }
  }
}

void Datapath::run_by_sums(size_t index, const Matrix& matrix, const Regions& regions) {
  if (is_float(matrix.input.type)) {
    to_floats(input_, matrix.input.type, space_.real_inputs);
    pool(matrix, upscaled_shape(matrix), space_.real_inputs, space_.real_sums);
    return finish_reals(matrix, space_.real_sums, output_);
  }
  const Convolver* convolver =
      matrix.channel_scales.empty() ? nullptr : &prepare(index, matrix, regions);
  if (convolver && matrix.has_weights()) {
    convolver->add_up(input_, results_, space_);
  } else if (matrix.kind == Matrix::Kind::Load) {
    results_.assign(matrix.output.shape.elements(), 0);
  } else {
    widen(input_, matrix.input.type, matrix.input.zero_point, a_);
    if (matrix.resizes()) {
      resize(matrix, a_, results_);
    } else if (matrix.kind == Matrix::Kind::ArgMaxX || matrix.kind == Matrix::Kind::ArgMaxY) {
      arg_max(matrix, a_, results_);
    } else {
      pool(matrix, upscaled_shape(matrix), a_, results_);
    }
  }
  if (matrix.loads_accumulators) {
    gather(regions, matrix.addend, spare_);
    widen(spare_, matrix.addend.type, matrix.addend.zero_point, accumulators_);
  }
  if (matrix.loads_accumulators || matrix.resumes_accumulators)
    accumulate(matrix, accumulators_, results_);
  if (matrix.keeps_accumulators) {
    accumulators_ = results_;
    return;
  }
  if (convolver) convolver->scale(results_);
  scale_and_clamp(matrix, convolver ? Scale{} : matrix.stage.scale, results_);
  finish(matrix, regions);
}

const Convolver& Datapath::prepare(size_t index, const Matrix& matrix, const Regions& regions) {
  std::vector<ByteSpan>& streams = streams_;
  streams.clear();
  for (const ByteRange& range : matrix.weights) streams.emplace_back(bytes_of(regions, range));
  for (const ByteRange& range : matrix.channel_scales)
    streams.emplace_back(bytes_of(regions, range));
  const auto has_streams = [&](const PreparedConv& conv) {
    return std::equal(
        streams.begin(), streams.end(), conv.streams.begin(), conv.streams.end(),
        [](ByteSpan now, const Bytes& then) { return as_text(now) == as_text(then); });
  };
  std::shared_ptr<const PreparedConv>& conv = prepared_[index];
  if (conv && has_streams(*conv)) return conv->kernel;

  if (conv) {
    // Weights that a program makes from its data differ in every run: keep no trace of the old.
    const size_t old = std::hash<std::string_view>()(as_text(conv->streams[0]));
    conv.reset();
    for (auto [entry, end] = by_weights_.equal_range(old); entry != end;)
      entry = entry->second.expired() ? by_weights_.erase(entry) : std::next(entry);
  }
  Matrix essence = unplaced(matrix);
  const size_t hash = std::hash<std::string_view>()(as_text(streams[0]));
  for (auto [entry, end] = by_weights_.equal_range(hash); entry != end; ++entry) {
    const auto other = entry->second.lock();
    if (other && other->unplaced == essence && has_streams(*other)) return (conv = other)->kernel;
  }
  const size_t count = matrix.weights.size();
  Weights weights = instruction_set_->decode_weights(matrix, std::span(streams).first(count),
                                                     std::span(streams).subspan(count));
  std::vector<Bytes> copies;
  for (const ByteSpan stream : streams) copies.emplace_back(stream.begin(), stream.end());
  conv.reset(new PreparedConv{
      std::move(essence), std::move(copies), {matrix, std::move(weights), arithmetic_}});
  by_weights_.emplace(hash, conv);
  return conv->kernel;
}

void Datapath::run_vector(size_t index, const Vector& vector, const Regions& regions) {
  if (vector.is_real()) return reals_.run(index, regions, output_);
  for (size_t i = 0; i < vector.operands.size(); ++i) {
    const Vector::Operand& operand = vector.operands[i];
    Numbers& numbers = i == 0 ? a_ : b_;
    if (operand.constant) {
      numbers.assign(1, int64_t{*operand.constant} - operand.map.zero_point);
    } else if (operand.member) {
      widen(chained_[*operand.member], operand.map.type, operand.map.zero_point, numbers);
    } else {
      gather(regions, operand.map, input_);
      widen(input_, operand.map.type, operand.map.zero_point, numbers);
    }
  }
  elementwise(vector, a_, b_, results_);
  finish(vector, regions);
}

void Datapath::finish(const Kernel& kernel, const Regions& regions) {
  apply_function(kernel, regions, a_, results_);
  narrow(results_, kernel.output.type, output_);
}

}  // namespace tg::sim
