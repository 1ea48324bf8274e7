#include "profile/findings.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "base/math.hpp"
#include "base/words.hpp"

namespace tg::profile {
namespace {

using timing::InstructionTime;
using timing::Spent;
using timing::Stream;

/// A finding that costs less of the whole time than this is noise.
constexpr double kLeastShare = 0.03;
constexpr double kLowComputeShare = 0.4;
constexpr double kHighTransferShare = 0.5;
constexpr double kPoorChannelFill = 0.75;
constexpr double kPoorBurstEfficiency = 0.6;
constexpr double kCrowdedRefetch = 1.5;
constexpr int64_t kManyKernels = 8;
constexpr size_t kNamedLayers = 3;

/// Gives the share of the MAC array's channels that a kernel's channels fill.
double channel_fill(const Instruction& kernel, const timing::Model& model) {
  const Npu& npu = model.npu();
  const int64_t outputs = kernel.kernel()->output.shape.channels;
  const auto* matrix = kernel.as<Matrix>();
  if (!matrix || matrix->kind != Matrix::Kind::Conv) {
    const int64_t padded = round_up(outputs, npu.micro_block.channels * npu.arrays);
    return static_cast<double>(outputs) / static_cast<double>(padded);
  }
  // A window of four taps needs no padding, so all padding of the probe is in the channels.
  Matrix probe = *matrix;
  probe.y = probe.x = {.taps = 2};
  return static_cast<double>(4 * outputs * matrix->input.shape.channels) /
         static_cast<double>(model.instruction_set().padded_weight_count(probe));
}

/// Whether the banks hold no block that is much larger.
bool fills_banks(const Instruction& kernel, const InstructionSet& isa) {
  const Extent& block = kernel.kernel()->blocking.block;
  const std::vector<Blocking> legal = isa.legal_blockings(kernel);
  return std::none_of(legal.begin(), legal.end(), [&](const Blocking& other) {
    return other.block.elements() >= 2 * block.elements() && other.block.pixels() >= block.pixels();
  });
}

class Finder {
 public:
  explicit Finder(const Profile& profile) : profile_(profile) {}

  std::vector<Finding> all() && {
    cpu_operators();
    if (!profile_.calls.empty()) {
      shares();
      if (!profile_.target().npu->engines.empty()) {
        engines();
        cores();
      } else {
        units();
        channel_padding();
        crowded_banks();
      }
      short_bursts();
      small_operators();
    }
    std::stable_sort(found_.begin(), found_.end(),
                     [](const Finding& a, const Finding& b) { return a.cycles > b.cycles; });
    return std::move(found_);
  }

 private:
  using Costs = std::vector<double>;  ///< There is one cost for each layer.

  template <class Cost>
  Costs by_layer(const Cost& cost) const {
    Costs costs;
    for (const Layer& layer : profile_.layers) costs.push_back(cost(layer));
    return costs;
  }

  /// Layout copies are left out: the cure for them is the same whatever they wait for.
  template <class Cost>
  Costs by_kernel(const Cost& cost) const {
    Costs costs(profile_.layers.size());
    for (const Call& call : profile_.calls) {
      for (size_t i = 0; i < call.layer_of.size(); ++i) {
        const Instruction& instruction = call.program.instructions[i];
        if (instruction.kernel() && !profile_.layers[call.layer_of[i]].is_layout_copy)
          costs[call.layer_of[i]] += cost(instruction, call.timeline.instructions[i]);
      }
    }
    return costs;
  }

  void add(const char* id, const Costs& costs, std::string what, const char* advice,
           bool is_symptom = false) {
    const double cycles = std::accumulate(costs.begin(), costs.end(), 0.0);
    if (cycles <= kLeastShare * profile_.cycles) return;
    std::vector<int> worst(costs.size());
    std::iota(worst.begin(), worst.end(), 0);
    std::erase_if(worst, [&](int layer) { return costs[layer] < 1; });
    std::stable_sort(worst.begin(), worst.end(), [&](int a, int b) { return costs[a] > costs[b]; });
    worst.resize(std::min(worst.size(), kNamedLayers));
    found_.push_back({id, cycles, std::move(what), advice, std::move(worst), is_symptom});
  }

  void cpu_operators() {
    if (!profile_.model) return;
    if (const int64_t count = profile_.count_on(Processor::Cpu); count > 0) {
      add("cpu_fallback", by_layer([](const Layer& layer) {
            return layer.device == Processor::Cpu ? layer.cycles : 0;
          }),
          "The CPU runs " + count_text(count, "operator"),
          "Replace them with operators that the NPU has; `tensorglass inspect` says what keeps "
          "each one off it.");
    }
    add("hand_overs", by_layer([](const Layer& layer) {
          return layer.device == Processor::CallOverhead ? layer.cycles : 0;
        }),
        "The CPU spends time on " + count_text(std::ssize(profile_.calls), "call") + " to the NPU",
        "Give each call more work: move CPU operators to the model's ends, or batch inputs.");
  }

  void shares() {
    const Layer& npu = profile_.npu;
    const auto for_weights = [](const Layer& layer) {
      return layer.spent[Spent::Transfer] + layer.spent[Spent::WeightReads];
    };
    if (const double share = ratio(npu.spent.computing(), npu.cycles); share < kLowComputeShare) {
      add("low_compute_share", by_layer([](const Layer& layer) {
            return layer.spent.total() - layer.spent.computing();
          }),
          fmt::format("The NPU computes for only {:.0f}% of its time", 100 * share),
          "More MACs would not help. Start with these layers, and with what bounds each.", true);
    }
    if (const double share = ratio(npu.spent.moving(), npu.cycles); share > kHighTransferShare) {
      add("transfer_bound", by_layer([](const Layer& layer) { return layer.spent.moving(); }),
          fmt::format("The NPU waits for memory for {:.0f}% of its time", 100 * share),
          "Move fewer bytes: shrink feature maps, and prune or cluster weights.",
          for_weights(npu) > npu.spent.moving() / 2);
    }
    add("waiting_for_weights", by_layer(for_weights),
        "Kernels wait for weights and other constants to arrive",
        "Prune or cluster the weights, which then compress better.");
    add("layout_copies",
        by_layer([](const Layer& layer) { return layer.is_layout_copy ? layer.cycles : 0; }),
        "Copies move data and compute nothing",
        "Remove transposes, slices and explicit padding from the model, or move them to where the "
        "tensors are small.");
  }

  void units() {
    add("weight_decoder", spent_on(Spent::WeightDecoder),
        "The MAC array waits for the weight decoder, as each weight meets few pixels",
        "Fully connected layers and small feature maps do this. Batch inputs, or use fewer "
        "weights there.");
    add("output_unit", by_layer([](const Layer& layer) {
          return layer.is_layout_copy ? 0 : layer.spent[Spent::OutputUnit];
        }),
        "The MAC array idles while the output unit scales, adds or looks up",
        "Use fewer elementwise operators on large tensors, and ReLU, which is free, in place of "
        "other activations. Convolutions with few MACs for each output are bound by it too.");
    const double idle = 1 - 1 / static_cast<double>(profile_.model->npu().rates.depthwise_slowdown);
    add("depthwise", by_kernel([&](const Instruction& kernel, const InstructionTime& time) {
          const auto* matrix = kernel.as<Matrix>();
          const bool is_depthwise = matrix && matrix->kind == Matrix::Kind::Depthwise;
          return is_depthwise ? time.spent[Spent::MacArray] * idle : 0;
        }),
        fmt::format("Depthwise convolutions leave {:.0f}% of the MACs idle", 100 * idle),
        "Use smaller windows. With few channels, a plain convolution in place of a depthwise and a "
        "pointwise one can be as quick.");
  }

  Costs spent_on(Spent spent) const {
    return by_layer([&](const Layer& layer) { return layer.spent[spent]; });
  }

  void engines() {
    add("unfilled_engine", by_layer([](const Layer& layer) {
          const double summing = layer.spent[Spent::MacArray] + layer.spent[Spent::VectorUnit];
          return layer.peak_cycles > 0 && layer.peak_cycles < kPoorChannelFill * summing
                     ? summing - layer.peak_cycles
                     : 0;
        }),
        "Layers fill their engine badly, so it works below its peak",
        "Depthwise layers, few channels and few pixels do this. Try another dataflow or array size "
        "with `tensorglass compare --sweep`.");
    add("elementwise", by_layer([](const Layer& layer) {
          return layer.macs > 0 || layer.is_layout_copy
                     ? 0
                     : layer.spent.computing() - layer.spent[Spent::ScalarUnit];
        }),
        "The MACs idle during pools, sums, norms and other elementwise layers",
        "Use fewer of them on large tensors, keep them in 8 bits, or widen the vector unit.");
    add("scalar_unit", spent_on(Spent::ScalarUnit),
        "Layers that no other engine takes run on the scalar unit",
        "Replace them, or give the NPU a vector unit that has their type.");
    add("bank_conflicts", spent_on(Spent::BankConflicts),
        "Units wait for each other at a bank of the SRAM", "Give the SRAM more or wider banks.");
  }

  void cores() {
    add("idle_cores", by_layer([](const Layer& layer) {
          return layer.spent[Spent::IdleCores] + layer.spent[Spent::Barriers];
        }),
        "Cores wait for each other",
        profile_.interval < profile_.cycles
            ? "In a pipeline they work on other inputs meanwhile, so only the latency suffers."
            : "These layers do not divide evenly. `tensorglass compare --sweep cores=1,2,4` shows "
              "how many are worth having.");
  }

  void channel_padding() {
    add("channel_padding", by_kernel([&](const Instruction& kernel, const InstructionTime& time) {
          const double fill = channel_fill(kernel, *profile_.model);
          const double busy = time.spent.computing() + time.spent[Spent::WeightDecoder];
          return fill <= kPoorChannelFill ? busy * (1 - fill) : 0;
        }),
        "Channel counts pad badly, so the units work on zeros",
        "Make channel counts multiples of 16. For an input with few channels, fold pixels into "
        "channels (space to depth).");
  }

  void short_bursts() {
    add("short_bursts", by_kernel([&](const Instruction&, const InstructionTime& time) {
          const auto lost = [&](Stream stream, Spent spent) {
            const double efficiency =
                profile_.burst_efficiency(time[stream].memory, time[stream].traffic);
            return efficiency < kPoorBurstEfficiency ? time.spent[spent] * (1 - efficiency) : 0;
          };
          return std::max(lost(Stream::Input, Spent::InputReads),
                          lost(Stream::SecondInput, Spent::InputReads)) +
                 lost(Stream::Output, Spent::OutputWrites);
        }),
        "Short or misaligned bursts waste the memory's time",
        "Make channel counts multiples of 16, and keep such tensors, often the model's outputs, in "
        "SRAM. `--level tensors` shows each tensor's alignment and burst efficiency.");
  }

  void crowded_banks() {
    add("crowded_banks", by_kernel([&](const Instruction& kernel, const InstructionTime& time) {
          const auto* matrix = kernel.as<Matrix>();
          if (!matrix) return 0.0;
          const auto refetched = [&](Stream stream, int64_t bytes, double waiting) {
            const double times = ratio(time[stream].traffic.bytes, static_cast<double>(bytes));
            return times >= kCrowdedRefetch ? waiting * (1 - 1 / times) : 0;
          };
          int64_t weights = 0;
          for (const ByteRange& stream : matrix->weights) weights += stream.size;
          const FeatureMap& input = matrix->input;
          const double lost =
              refetched(Stream::Input, input.shape.elements() * byte_width(input.type),
                        time.spent[Spent::InputReads]) +
              refetched(Stream::Weights, weights,
                        time.spent[Spent::WeightReads] + time.spent[Spent::WeightDecoder]);
          const bool matters = lost > kLeastShare * time.spent.total();
          return matters && fills_banks(kernel, profile_.model->instruction_set()) ? lost : 0;
        }),
        "Local memory's banks are crowded, so blocks are small and data is read again and again",
        "Use 8-bit tensors and smaller windows and strides there, or an NPU with more banks. "
        "`--level tensors` shows each layer's banks.");
  }

  void small_operators() {
    const Target& target = profile_.target();
    const double least = !target.npu->engines.empty()
                             ? target.npu->rates.launch_cycles
                             : target.arena.read_latency_cycles + target.arena.write_latency_cycles;
    int64_t count = 0;
    const Costs costs = by_kernel([&](const Instruction&, const InstructionTime& time) {
      const double launch = least + time[Stream::Commands].traffic.cycles;
      if (std::max({time.mac_cycles, time.decoder_cycles, time.output_cycles}) >= launch)
        return 0.0;
      ++count;
      return time.spent.total() - time.spent.computing();
    });
    if (count < kManyKernels) return;
    add("small_operators", costs,
        fmt::format("{} kernels are too small to repay their launch", count),
        "Merge small operators into fewer, larger ones, or batch inputs.");
  }

  const Profile& profile_;
  std::vector<Finding> found_;
};

}  // namespace

std::vector<Finding> find_findings(const Profile& profile) { return Finder(profile).all(); }

std::string remedy_text(const SpeedRemedy& remedy) {
  return fmt::format("{} saves {} of the time (simulated).", remedy.action, percent(remedy.gain));
}

}  // namespace tg::profile
