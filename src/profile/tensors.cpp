#include "profile/tensors.hpp"

#include <algorithm>
#include <map>
#include <numeric>

#include "base/math.hpp"
#include "graph/ops/delegate.hpp"
#include "graph/ops/scratch.hpp"

namespace tg::profile {
namespace {

using timing::Stream;

/// How many of a layer's latest buffers a further part may belong to.
constexpr size_t kRecentBuffers = 8;

ByteRange hull(const ByteRange& a, const ByteRange& b) {
  const int64_t start = std::min(a.offset, b.offset);
  return {a.region, start, std::max(a.end(), b.end()) - start};
}

ByteRange hull(const std::vector<ByteRange>& ranges) {
  return std::accumulate(ranges.begin(), ranges.end(), ranges[0],
                         [](const ByteRange& a, const ByteRange& b) { return hull(a, b); });
}

void note(std::vector<int>& layers, int layer) {
  if (std::ranges::count(layers, layer) == 0) layers.push_back(layer);
}

/// Widens a buffer's shape to hold `part`, one of its stripes or slices.
void grow_shape(Buffer& buffer, const FeatureMap& part) {
  Extent end = part.shape;
  const bool is_nhcwb16 = part.layout == Layout::Nhcwb16;
  if (part.stride_x > 0 && part.stride_y >= part.stride_x &&
      (!is_nhcwb16 || part.stride_brick > 0)) {
    const int64_t in_row = (part.base[0] - buffer.range.offset) % part.stride_y;
    end.height = std::max(end.height, ceil_div(buffer.range.size, part.stride_y));
    end.width += (is_nhcwb16 ? in_row % part.stride_brick : in_row) / part.stride_x;
    end.channels += is_nhcwb16 ? in_row / part.stride_brick * kBrickChannels
                               : in_row % part.stride_x / byte_width(part.type);
  }
  buffer.shape.resize(3);
  buffer.shape = {std::max(buffer.shape[0], end.height), std::max(buffer.shape[1], end.width),
                  std::max(buffer.shape[2], end.channels)};
}

/// Which buffer each byte of each region holds now.
class Owners {
 public:
  std::vector<size_t> of(const ByteRange& range) const {
    std::vector<size_t> found;
    for (auto piece = pieces_.upper_bound({range.region, range.offset});
         piece != pieces_.end() && piece->second.first.overlaps(range); ++piece) {
      found.push_back(piece->second.second);
    }
    return found;
  }

  void assign(const ByteRange& range, size_t buffer) {
    auto piece = pieces_.upper_bound({range.region, range.offset});
    while (piece != pieces_.end() && piece->second.first.overlaps(range)) {
      const auto [old, owner] = piece->second;
      piece = pieces_.erase(piece);
      insert({old.region, old.offset, range.offset - old.offset}, owner);
      insert({old.region, range.end(), old.end() - range.end()}, owner);
    }
    insert(range, buffer);
  }

 private:
  void insert(const ByteRange& range, size_t buffer) {
    if (range.size > 0) pieces_[{range.region, range.end()}] = {range, buffer};
  }

  /// The pieces are keyed by their ends.
  std::map<std::pair<int, int64_t>, std::pair<ByteRange, size_t>> pieces_;
};

/// One instruction's use of some bytes.
struct Use {
  std::vector<ByteRange> ranges;
  const FeatureMap* map = nullptr;
  std::optional<Stream> stream;
  ByteRange banks;
};

class TensorFinder {
 public:
  TensorFinder(const Profile& profile, const Call& call, std::vector<Buffer>& buffers)
      : profile_(profile), call_(call), buffers_(buffers) {
    for (; index_ < call.program.instructions.size(); ++index_)
      visit(call.program.instructions[index_]);
    const std::vector<ValueId>& inputs = call.node->inputs;
    for (size_t i = ops::npu_operand::kFirstData; i < inputs.size(); ++i)
      name_after(inputs[i], "input", first_owners_);
    for (const ValueId output : call.node->outputs) name_after(output, "output", owners_);
  }

 private:
  void visit(const Instruction& instruction) {
    if (const auto* transfer = instruction.as<Transfer>()) {
      read({{transfer->from}, nullptr, Stream::Input});
      write({{transfer->to}, nullptr, Stream::Output}, "staged");
    }
    const Kernel* kernel = instruction.kernel();
    if (!kernel) return;
    const LocalMemory& local = profile_.model->npu().local_memory;
    const Blocking& blocking = kernel->blocking;
    const auto inputs = input_maps(instruction);
    int64_t start = local.output_banks * local.bank_bytes;
    const ByteRange output_banks{region::kLocal, 0, start};
    for (size_t i = 0; i < inputs.size(); ++i) {
      const int64_t end = i + 1 < inputs.size() ? blocking.second_input_start : blocking.input_end;
      read({inputs[i]->tile_ranges(),
            inputs[i],
            i == 0                  ? Stream::Input
            : i == 1                ? Stream::SecondInput
            : kernel->chain.empty() ? Stream::Scales
                                    : Stream::ThirdInput,
            {region::kLocal, start, end - start}});
      start = end;
    }
    if (const auto* matrix = instruction.as<Matrix>()) {
      read({matrix->channel_scales, nullptr, Stream::Scales});
      read({matrix->weights, nullptr, Stream::Weights});
    }
    for (const ByteRange& table : tables_of(*kernel)) read({{table}});
    if (!writes_output(instruction)) return;
    write({kernel->output.tile_ranges(), &kernel->output, Stream::Output, output_banks},
          "feature_map");
  }

  static bool continues(const Buffer& buffer, const Use& use, std::string_view kind) {
    // The padding of an NHCWB16 brick or of a stream may lie between two parts.
    const int64_t slack = use.map ? kBrickChannels * byte_width(use.map->type) : kBrickChannels;
    const ByteRange near{buffer.range.region, buffer.range.offset - slack,
                         buffer.range.size + 2 * slack};
    if (buffer.kind != kind || !near.overlaps(hull(use.ranges))) return false;
    if (!buffer.map || !use.map) return !buffer.map && !use.map;
    return buffer.map->type == use.map->type && buffer.map->layout == use.map->layout &&
           buffer.map->stride_y == use.map->stride_y && buffer.map->stride_x == use.map->stride_x;
  }

  /// The layer's buffer that `use` is a further part of, or a new one.
  size_t extend_or_add(const Use& use, std::string_view kind) {
    const int layer = call_.layer_of[index_];
    std::vector<size_t>& recent = by_layer_[layer];
    for (auto id = recent.rbegin(); id != recent.rend(); ++id) {
      if (!continues(buffers_[*id], use, kind)) continue;
      buffers_[*id].range = hull(buffers_[*id].range, hull(use.ranges));
      if (use.map) buffers_[*id].map = *use.map;
      return *id;
    }
    Buffer& buffer = buffers_.emplace_back();
    buffer.name = profile_.layers[layer].name;
    buffer.kind = kind;
    buffer.range = hull(use.ranges);
    if (use.map) buffer.map = *use.map;
    buffer.layer = layer;
    buffer.first = call_.first + static_cast<int64_t>(index_);
    buffer.start = call_.start + call_.timeline.instructions[index_].start;
    if (buffer.range.region == region::kLocal) buffer.banks = buffer.range;
    if (recent.size() == kRecentBuffers) recent.erase(recent.begin());
    return recent.emplace_back(buffers_.size() - 1);
  }

  void touch(size_t id, const Use& use, double share) {
    Buffer& buffer = buffers_[id];
    const timing::InstructionTime& time = call_.timeline.instructions[index_];
    buffer.last = call_.first + static_cast<int64_t>(index_);
    buffer.end = std::max(buffer.end, call_.start + time.end);
    if (use.stream) buffer.traffic.add(time[*use.stream].traffic, share);
    if (use.banks.size > 0) buffer.banks = use.banks;
  }

  void write(const Use& use, std::string_view kind) {
    if (use.ranges.empty()) return;
    const size_t id = extend_or_add(use, kind);
    for (const ByteRange& range : use.ranges) owners_.assign(range, id);
    touch(id, use, 1);
    Buffer& buffer = buffers_[id];
    if (use.map) grow_shape(buffer, *use.map);
    buffer.writers = {buffer.layer};
  }

  void read(const Use& use) {
    if (use.ranges.empty()) return;
    std::vector<size_t> found;
    for (const ByteRange& range : use.ranges) {
      for (const size_t id : owners_.of(range)) found.push_back(id);
    }
    std::sort(found.begin(), found.end());
    found.erase(std::unique(found.begin(), found.end()), found.end());
    // Bytes that the program has not written were there before it.
    const std::string_view given =
        call_.program.is_constant(use.ranges[0].region) ? "constant" : "input";
    if (found.empty()) found = {extend_or_add(use, given)};
    if (Buffer& only = buffers_[found[0]]; found.size() == 1 && only.kind == given) {
      only.range = hull(only.range, hull(use.ranges));
      for (const ByteRange& range : use.ranges) {
        owners_.assign(range, found[0]);
        first_owners_.assign(range, found[0]);
      }
    }
    for (const size_t id : found) {
      touch(id, use, 1 / static_cast<double>(found.size()));
      note(buffers_[id].readers, call_.layer_of[index_]);
    }
  }

  void name_after(ValueId id, std::string_view kind, const Owners& owners) {
    const Value& value = profile_.package.graph.values[id];
    if (!value.arena_offset) return;
    for (const size_t owner :
         owners.of({region::kArena, *value.arena_offset, value.type.bytes()})) {
      buffers_[owner].name = value.name;
      buffers_[owner].kind = kind;
      buffers_[owner].value = id;
    }
  }

  const Profile& profile_;
  const Call& call_;
  std::vector<Buffer>& buffers_;
  size_t index_ = 0;
  Owners owners_;
  Owners first_owners_;  ///< The owners of what was there before the program.
  std::map<int, std::vector<size_t>> by_layer_;
};

/// The tensors that a graph keeps in its arena, not yet used by any layer.
std::map<ValueId, Buffer> arena_tensors(const Profile& profile) {
  const Graph& graph = profile.package.graph;
  const Uses uses(graph);
  const auto is_on_board = [&](int index) {
    const Node& node = graph.nodes[index];
    return node.as<ops::Delegate>() ||
           off_npu_row(profile.package, uses, node, true).device == "cpu";
  };
  std::map<ValueId, Buffer> tensors;
  for (ValueId id = 0; id < std::ssize(graph.values); ++id) {
    const Value& value = graph.values[id];
    const int producer = uses.producer[id];
    if (!value.arena_offset || value.is_constant()) continue;
    if (producer != Uses::kNoProducer && graph.nodes[producer].as<ops::Scratch>()) continue;
    const bool is_input = producer == Uses::kNoProducer || !is_on_board(producer);
    const bool is_output =
        uses.is_output[id] || !std::ranges::all_of(uses.readers[id], is_on_board);
    tensors[id] = {.name = value.name,
                   .kind = is_input    ? "input"
                           : is_output ? "output"
                                       : "shared",
                   .range = {region::kArena, *value.arena_offset, value.type.bytes()},
                   .map = FeatureMap{.region = region::kArena, .type = value.type.dtype},
                   .first = is_input ? 0 : profile.instruction_count(),
                   .last = is_output ? std::max<int64_t>(profile.instruction_count() - 1, 0) : 0,
                   .start = is_input ? 0 : profile.cycles,
                   .end = is_output ? profile.cycles : 0,
                   .shape = value.type.shape,
                   .value = id};
  }
  return tensors;
}

void absorb(Buffer& whole, const Buffer& part) {
  whole.first = std::min(whole.first, part.first);
  whole.last = std::max(whole.last, part.last);
  whole.start = std::min(whole.start, part.start);
  whole.end = std::max(whole.end, part.end);
  whole.traffic.add(part.traffic);
  if (part.banks.size > 0) whole.banks = part.banks;
  for (const int layer : part.writers) note(whole.writers, layer);
  for (const int layer : part.readers) note(whole.readers, layer);
  if (!whole.writers.empty()) {
    whole.layer = whole.writers.back();
  } else if (!whole.readers.empty()) {
    whole.layer = whole.readers.front();
  }
}

/// A CPU operator counts as being at the instruction that follows it.
void join_cpu_uses(const Profile& profile, std::map<ValueId, Buffer>& tensors) {
  auto call = profile.calls.begin();
  for (int index = 0; index < std::ssize(profile.layers); ++index) {
    const Layer& layer = profile.layers[index];
    if (layer.device == Processor::CallOverhead) ++call;
    if (layer.device != Processor::Cpu) continue;
    const int64_t next = call == profile.calls.end() ? profile.instruction_count() : call->first;
    const auto use = [&](const std::vector<ValueId>& ids, std::vector<int> Buffer::* role) {
      Buffer part{
          .first = next, .last = next, .start = layer.start, .end = layer.start + layer.cycles};
      part.*role = {index};
      for (const ValueId id : ids) {
        if (tensors.contains(id)) absorb(tensors[id], part);
      }
    };
    use(layer.node->inputs, &Buffer::readers);
    use(layer.node->outputs, &Buffer::writers);
  }
}

}  // namespace

int64_t Buffer::alignment(int64_t most) const {
  int64_t common = std::gcd(most, range.offset);
  if (map && map->shape.height > 1) common = std::gcd(common, map->stride_y);
  return common;
}

double Buffer::padding() const {
  if (!map || map->layout != Layout::Nhcwb16 || map->stride_brick <= 0) return 0;
  // A row holds whole groups of 16 channels, and only the last one can be short.
  const int64_t stored = std::max(map->stride_y / map->stride_brick * kBrickChannels,
                                  round_up(map->shape.channels, kBrickChannels));
  return static_cast<double>(round_up(map->shape.channels, kBrickChannels) - map->shape.channels) /
         static_cast<double>(stored);
}

std::string_view Buffer::layout() const {
  if (!map) return "bytes";
  return map->layout == Layout::Nhcwb16 ? "NHCWB16" : "NHWC";
}

std::vector<Buffer> find_buffers(const Profile& profile) {
  std::vector<Buffer> buffers;
  for (const Call& call : profile.calls) const TensorFinder finder(profile, call, buffers);
  for (Buffer& buffer : buffers) {
    // Where the SRAM has banks, those are the ones to show.
    if (profile.target().sram().banks > 0)
      buffer.banks = buffer.range.region == region::kFastScratch ? buffer.range : ByteRange();
  }
  return buffers;
}

std::vector<Buffer> find_tensors(const Profile& profile) {
  if (!profile.model) return {};
  std::map<ValueId, Buffer> shared = arena_tensors(profile);
  std::vector<Buffer> all;
  for (Buffer& buffer : find_buffers(profile)) {
    if (buffer.value && shared.contains(*buffer.value)) {
      absorb(shared[*buffer.value], buffer);
      continue;
    }
    // What a program reads of a constant, or takes over from another call, has no shape of its own.
    if (buffer.shape.empty()) buffer.shape = {buffer.range.size}, buffer.map.reset();
    if (buffer.kind == "input") buffer.kind = "shared";
    all.push_back(std::move(buffer));
  }
  join_cpu_uses(profile, shared);
  for (auto& [id, buffer] : shared) {
    if (buffer.start <= buffer.end) all.push_back(std::move(buffer));
  }
  std::ranges::stable_sort(all, {}, &Buffer::start);
  return all;
}

std::string memory_name(const Profile& profile, int region) {
  const int memory = profile.model->memories().memory_of(region);
  return memory == timing::Access::kLocal ? "local" : profile.memories()[memory].name;
}

std::pair<int64_t, int64_t> bank_span(const Profile& profile, const ByteRange& range) {
  const int64_t bank_bytes = range.region == region::kLocal
                                 ? profile.model->npu().local_memory.bank_bytes
                                 : profile.target().sram().bank_bytes();
  return {range.offset / bank_bytes, (range.end() - 1) / bank_bytes};
}

}  // namespace tg::profile
