#include "npu/program/hazards.hpp"

#include <algorithm>
#include <deque>

#include "base/error.hpp"
#include "base/text.hpp"
#include "npu/program/blocks.hpp"
#include "npu/program/byte_set.hpp"

namespace tg {
namespace {

using Runs = std::vector<ByteRange>;

std::string bytes_text(const ByteRange& range) {
  return fmt::format("{} bytes at {}+{}", range.size, region_name(range.region), range.offset);
}

/// Positions `first` to `last` of an axis, both included.
struct Stretch {
  int64_t first;
  int64_t last;
};

/// What the outputs `out` read along one axis of an input that has `extent` positions.
Stretch window_input(Stretch out, const KernelAxis& axis, bool upscaled, int64_t extent) {
  const int64_t first = out.first * axis.stride - axis.pad_before;
  const int64_t last = out.last * axis.stride + (axis.taps - 1) * axis.dilation - axis.pad_before;
  return {std::max<int64_t>(first, 0) >> upscaled, std::min(last >> upscaled, extent - 1)};
}

Stretch resampled_input(Stretch out, const Resampling& axis, int64_t extent) {
  return {std::clamp<int64_t>(axis.input_before(out.first), 0, extent - 1),
          std::clamp<int64_t>(axis.input_before(out.last) + 1, 0, extent - 1)};
}

void append_box(const FeatureMap& map, const Extent& origin, const Extent& size, Runs& runs) {
  for (const auto& [at, part] : map.split_for_crop(origin, size))
    append_runs(map.crop(at, part), runs);
}

/// The feature map bytes that one block reads: in pass `pass`, or in all of them.
Runs block_reads(const Instruction& kernel, int64_t block, std::optional<int64_t> pass) {
  const Blocks blocks(*kernel.kernel());
  const Extent at = blocks.origin(block);
  const Extent size = blocks.size(block);
  Runs runs;
  for (const FeatureMap* map : input_maps(kernel)) {
    const Extent& shape = map->shape;
    Stretch y{at.height, at.height + size.height - 1};
    Stretch x{at.width, at.width + size.width - 1};
    Stretch c{at.channels, at.channels + size.channels - 1};
    if (is_factor(kernel, *map)) {
      // Any pass may read all of its depth.
      const bool is_transposed = kernel.as<Matrix>()->factor_is_transposed;
      x = is_transposed ? c : Stretch{0, shape.width - 1};
      if (is_transposed) c = {0, shape.channels - 1};
      if (shape.height == 1) y = {0, 0};
    } else if (const Matrix* resize = window_over(kernel, *map); resize && resize->resizes()) {
      y = resampled_input(y, resize->resampling_y, shape.height);
      x = resampled_input(x, resize->resampling_x, shape.width);
    } else if (const Matrix* matrix = window_over(kernel, *map)) {
      const bool upscaled = matrix->upscale != Matrix::Upscale::None;
      y = window_input(y, matrix->y, upscaled, shape.height);
      x = window_input(x, matrix->x, upscaled, shape.width);
      if (matrix->sums_channels()) c = {0, shape.channels - 1};
      const int64_t per_pass = matrix->blocking.pass_channels;
      if (pass && per_pass > 0)
        c = {*pass * per_pass, std::min((*pass + 1) * per_pass, shape.channels) - 1};
    } else {
      if (shape.height == 1) y = {0, 0};
      if (shape.width == 1) x = {0, 0};
      if (shape.channels == 1 || (kernel.as<Vector>() && !is_channelwise(kernel)))
        c = {0, shape.channels - 1};
    }
    if (y.first > y.last || x.first > x.last) continue;
    append_box(*map, {y.first, x.first, c.first},
               {y.last - y.first + 1, x.last - x.first + 1, c.last - c.first + 1}, runs);
  }
  return runs;
}

Runs block_writes(const Instruction& kernel, int64_t block) {
  const Blocks blocks(*kernel.kernel());
  Runs runs;
  if (writes_output(kernel))
    append_box(kernel.kernel()->output, blocks.origin(block), blocks.size(block), runs);
  return runs;
}

Runs stream_reads(const Instruction& instruction) {
  Runs runs;
  if (const auto* matrix = instruction.as<Matrix>()) {
    runs = matrix->weights;
    runs.insert(runs.end(), matrix->channel_scales.begin(), matrix->channel_scales.end());
  }
  return runs;
}

/// What a kernel reads throughout: weights, scales and table.
Runs parameter_reads(const Instruction& instruction) {
  Runs runs = stream_reads(instruction);
  for (const ByteRange& table : tables_of(*instruction.kernel())) runs.push_back(table);
  return runs;
}

/// An instruction that has been issued, and that nothing yet proves to have finished.
struct InFlight {
  size_t index;
  Runs reads;
  Runs writes;
  ByteSet written;  ///< `writes`, to search in.
};

/// The bytes that one side of a transfer touches. An indexed side may touch all of its range.
Runs touched(const Transfer& transfer, StridedRuns::Indexed side) {
  const StridedRuns& strided = transfer.runs;
  const bool is_source = side == StridedRuns::Indexed::Source;
  const ByteRange& range = is_source ? transfer.from : transfer.to;
  if (transfer.is_plain() || strided.indexed == side) return {range};
  const auto [first_stride, second_stride] = is_source ? strided.from_strides : strided.to_strides;
  Runs runs;
  for (int64_t j = 0; j < strided.counts[1]; ++j) {
    for (int64_t i = 0; i < strided.counts[0]; ++i)
      runs.push_back(
          {range.region, range.offset + i * first_stride + j * second_stride, strided.length});
  }
  return runs;
}

InFlight footprint(const Instruction& instruction, size_t index) {
  InFlight flight{index};
  if (const auto* transfer = instruction.as<Transfer>()) {
    flight.reads = touched(*transfer, StridedRuns::Indexed::Source);
    flight.reads.push_back(transfer->runs.indices);
    flight.writes = touched(*transfer, StridedRuns::Indexed::Destination);
  } else {
    flight.reads = parameter_reads(instruction);
    for (const FeatureMap* map : input_maps(instruction)) append_runs(*map, flight.reads);
    if (writes_output(instruction)) append_runs(instruction.kernel()->output, flight.writes);
    flight.writes.push_back({region::kLocal, 0, instruction.kernel()->blocking.end});
  }
  flight.written = ByteSet(flight.writes);
  return flight;
}

class Checker {
 public:
  Checker(const Program& program, const Obligations& obligations, ByteSet& defined)
      : program_(program), obligations_(obligations), defined_(defined) {}

  void run() {
    for (size_t index = 0; index < program_.instructions.size(); ++index) {
      const Instruction& instruction = program_.instructions[index];
      if (const auto* wait = instruction.as<Wait>()) {
        retire(flights_[{instruction.core, wait->queue}], wait->outstanding);
      } else if (instruction.as<Barrier>()) {
        std::erase_if(flights_, [](const auto& one) { return one.first.second == Queue::Kernels; });
      } else {
        issue(index);
      }
    }
    for (const auto& [name, range] : obligations_.results) {
      if (const auto gap = defined_.first_outside(range))
        fault("hazard: the program never writes {} of its output {}", bytes_text(*gap),
              quote(name));
    }
  }

 private:
  using Flights = std::deque<InFlight>;

  static void retire(Flights& flights, int64_t left) {
    while (std::ssize(flights) > left) flights.pop_front();
  }

  [[noreturn]] void hazard(size_t index, const std::string& what) const {
    fault("hazard: {} {}", program_.describe(index), what);
  }

  void issue(size_t index) {
    const Instruction& instruction = program_.instructions[index];
    const bool is_kernel = instruction.kernel() != nullptr;
    InFlight next = footprint(instruction, index);
    Flights& own = flights_[{instruction.core, is_kernel ? Queue::Kernels : Queue::Transfers}];
    retire(own, (is_kernel ? program_.kernels_in_flight : program_.transfers_in_flight) - 1);
    for (const auto& [queue, flights] : flights_) {
      if (is_kernel && &flights == &own) continue;
      for (size_t i = flights.size(); i-- > 0;)
        check_unordered(flights[i], next, flights.size() - 1 - i);
    }
    if (is_kernel && !own.empty()) {
      check_streams(own, index);
      check_overlap(own, next);
    }
    check_written_once(next);
    check_against_itself(next);
    for (const auto& [name, range] : obligations_.preserved) {
      if (const auto shared = next.written.first_inside(range)) {
        hazard(index, fmt::format("overwrites {}, where {} waits for a later operator",
                                  bytes_text(*shared), quote(name)));
      }
    }
    const auto* transfer = instruction.as<Transfer>();
    if (transfer && transfer->is_plain()) {
      define_transfer(*transfer);
    } else {
      define(next, !transfer || transfer->runs.indexed != StridedRuns::Indexed::Destination);
    }
    own.push_back(std::move(next));
  }

  /// `newer` instructions of its queue were issued after `earlier`.
  void check_unordered(const InFlight& earlier, const InFlight& next, size_t newer) const {
    const auto refuse = [&](const std::optional<ByteRange>& shared, const char* does,
                            const char* still) {
      if (!shared) return;
      const Instruction& other = program_.instructions[earlier.index];
      const std::string remedy =
          other.kernel() && other.core != program_.instructions[next.index].core
              ? "barrier"
              : fmt::format("wait for={} outstanding={}", other.kernel() ? "kernels" : "transfers",
                            newer);
      hazard(next.index,
             fmt::format("{} {}, which {} may still be {}. It needs `{}` before it", does,
                         bytes_text(*shared), program_.describe(earlier.index), still, remedy));
    };
    refuse(earlier.written.first_shared(next.reads), "reads", "writing");
    refuse(next.written.first_shared(earlier.reads), "overwrites", "reading");
    refuse(next.written.first_shared(earlier.writes), "overwrites", "writing");
  }

  /// Weights and scales may be fetched ahead, whatever the overlap is.
  void check_streams(const Flights& before, size_t index) const {
    const InFlight streams{index, stream_reads(program_.instructions[index])};
    for (size_t i = before.size(); i-- > 0;)
      check_unordered(before[i], streams, before.size() - 1 - i);
  }

  /// Pass p of `next` may run while the last `overlap - p` blocks before it are unwritten.
  void check_overlap(const Flights& before, const InFlight& next) const {
    const Instruction& instruction = program_.instructions[next.index];
    const int64_t overlap = instruction.kernel()->overlap;
    const int64_t passes = passes_per_block(instruction);
    const int64_t all_passes = Blocks(*instruction.kernel()).count() * passes;
    int64_t distance = 0;  // The distance of a block from the last one.
    for (auto earlier = before.rbegin(); earlier != before.rend() && distance < overlap;
         ++earlier) {
      const Kernel& kernel = *program_.instructions[earlier->index].kernel();
      const std::string other = program_.describe(earlier->index);
      if (next.written.first_shared(tables_of(kernel))) {
        hazard(
            next.index,
            fmt::format("overwrites the table that {} may still be reading. It needs `overlap=0`",
                        other));
      }
      for (int64_t block = Blocks(kernel).count() - 1; block >= 0 && distance < overlap;
           --block, ++distance) {
        const ByteSet unwritten(block_writes(program_.instructions[earlier->index], block));
        for (int64_t pass = 0; pass < std::min(overlap - distance, all_passes); ++pass) {
          auto shared =
              unwritten.first_shared(block_reads(instruction, pass / passes, pass % passes));
          if (!shared) shared = unwritten.first_shared(parameter_reads(instruction));
          if (!shared) continue;
          hazard(next.index, fmt::format("reads {}, which {} may not yet have written. Its overlap "
                                         "(BLOCKDEP) of {} must be at most {}",
                                         bytes_text(*shared), other, overlap, distance + pass));
        }
      }
    }
  }

  /// Nothing says which of two results stays if they fall on one byte.
  void check_written_once(const InFlight& flight) const {
    int64_t bytes = 0;
    for (const ByteRange& run : flight.writes) bytes += run.size;
    if (bytes == flight.written.size()) return;
    ByteSet written;
    for (const ByteRange& run : flight.writes) {
      if (const auto shared = written.first_inside(run))
        hazard(flight.index, fmt::format("writes {} twice, as its strides or tiles overlap",
                                         bytes_text(*shared)));
      written.insert(run);
    }
  }

  /// Working in place is safe as long as no block writes what a later one reads.
  void check_against_itself(const InFlight& flight) const {
    const Instruction& instruction = program_.instructions[flight.index];
    const auto refuse = [&](const std::optional<ByteRange>& shared) {
      if (shared)
        hazard(flight.index,
               fmt::format("overwrites {} before it has read them", bytes_text(*shared)));
    };
    const std::optional<ByteRange> shared = flight.written.first_shared(flight.reads);
    if (!shared) return;
    if (const auto* transfer = instruction.as<Transfer>())
      return refuse(transfer->is_plain() && transfer->from == transfer->to ? std::nullopt : shared);
    refuse(flight.written.first_shared(parameter_reads(instruction)));
    ByteSet written;
    for (int64_t block = 0; block < Blocks(*instruction.kernel()).count(); ++block) {
      refuse(written.first_shared(block_reads(instruction, block, std::nullopt)));
      for (const ByteRange& run : block_writes(instruction, block)) written.insert(run);
    }
  }

  /// A scatter writes only some of the bytes that it may write.
  void define(const InFlight& kernel, bool writes_all) {
    for (const ByteRange& run : kernel.reads) {
      if (const auto gap = defined_.first_outside(run)) {
        hazard(kernel.index,
               fmt::format(
                   "reads {}, which nothing has written{}", bytes_text(*gap),
                   gap->region == region::kLocal ? " since a kernel last used that memory" : ""));
      }
    }
    if (!writes_all) return;
    for (const ByteRange& run : kernel.writes)
      run.region == region::kLocal ? defined_.erase(run) : defined_.insert(run);
  }

  /// A transfer may carry unwritten bytes along, such as padding. They stay unwritten.
  void define_transfer(const Transfer& transfer) {
    Runs carried;
    for (ByteRange rest = transfer.from; const auto part = defined_.first_inside(rest);) {
      carried.push_back({transfer.to.region,
                         transfer.to.offset + part->offset - transfer.from.offset, part->size});
      rest = {rest.region, part->end(), rest.end() - part->end()};
    }
    defined_.erase(transfer.to);
    for (const ByteRange& run : carried) defined_.insert(run);
  }

  const Program& program_;
  const Obligations& obligations_;
  ByteSet& defined_;
  std::map<std::pair<int, Queue>, Flights> flights_;  ///< By core and queue, the oldest first.
};

}  // namespace

void check_hazards(const Program& program, const Obligations& obligations, ByteSet& defined) {
  Checker(program, obligations, defined).run();
}

bool is_one_to_one(const Instruction& kernel, const FeatureMap& input) {
  const FeatureMap& output = kernel.kernel()->output;
  const Extent& shape = output.shape;
  if (output.order != Order::Hwc || is_factor(kernel, input)) return false;
  const Matrix* matrix = window_over(kernel, input);
  if (matrix &&
      (matrix->kind >= Matrix::Kind::Load || matrix->has_weights() || matrix->sums_channels() ||
       matrix->y.taps > 1 || matrix->x.taps > 1 || matrix->upscale != Matrix::Upscale::None))
    return false;
  if (input.type != output.type || input.shape != shape) return false;
  // A stride shows only along an axis that has several elements, so this compares addresses.
  const auto agree_at = [&](int64_t y, int64_t x, int64_t channel) {
    return input.pixel_offset(y, x) + input.channel_offset(channel) - input.base[0] ==
           output.pixel_offset(y, x) + output.channel_offset(channel) - output.base[0];
  };
  for (int64_t y = 0; y < shape.height; ++y) {
    if (!agree_at(y, 0, 0)) return false;
  }
  return agree_at(0, shape.width - 1, 0) && agree_at(0, 0, shape.channels - 1);
}

}  // namespace tg
