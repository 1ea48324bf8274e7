#include "profile/network.hpp"

#include <algorithm>

namespace tg::profile {
namespace {

void add_new(std::vector<std::string>& list, const std::vector<std::string>& more) {
  for (const std::string& one : more) {
    if (std::ranges::count(list, one) == 0) list.push_back(one);
  }
}

void widen(Network::Entry& entry, double start, double end) {
  entry.start = entry.is_timed ? std::min(entry.start, start) : start;
  entry.end = std::max(entry.end, end);
  entry.is_timed = true;
}

}  // namespace

Network::Network(const std::vector<LayerRow>& rows, const Graph& source, const Profile* profile) {
  for (const LayerRow& row : rows) add(row);
  link_as_in(with_branches_inline(source));
  if (profile) add_costs(*profile);
}

Network::Network(const Profile& profile, const std::vector<Buffer>& tensors) {
  add_costs(profile);
  for (const Buffer& tensor : tensors) {
    for (const int writer : tensor.writers) {
      for (const int reader : tensor.readers) link(of_layer(writer), of_layer(reader));
    }
  }
}

int Network::named(const std::string& name) const {
  const auto found = by_name_.find(name);
  return found == by_name_.end() ? kNone : found->second;
}

int Network::add(const LayerRow& row) {
  constexpr size_t kLongestOperator = 60;
  const auto [place, is_new] =
      by_name_and_device_.try_emplace({row.name, row.device}, std::ssize(entries_));
  const int index = place->second;
  if (is_new) {
    entries_.push_back({row});
  } else {
    LayerRow& known = entries_[index].row;
    if (known.op.find(row.op) == std::string::npos && known.op.size() < kLongestOperator)
      known.op += " + " + row.op;
    known.output = row.output;
    if (known.reason.empty()) known.reason = row.reason;
    add_new(known.folded, row.folded);
    add_new(known.rewrites, row.rewrites);
  }
  // The application's conversions bear the names of the layers beside them.
  if (row.device != "application" || !by_name_.contains(row.name)) by_name_[row.name] = index;
  for (const std::string& name : row.folded) by_name_.try_emplace(name, index);
  return index;
}

void Network::link(int from, int to) {
  if (from == kNone || from >= to) return;
  std::vector<int>& inputs = entries_[to].inputs;
  if (std::ranges::count(inputs, from) == 0) inputs.push_back(from);
}

void Network::link_as_in(const Graph& source) {
  // For each value, the entries that it comes from. A layer on two devices has an entry on each.
  std::vector<std::vector<int>> makers(source.values.size());
  for (const Node& node : source.nodes) {
    std::vector<int> own;
    for (auto one = by_name_and_device_.lower_bound({node.layer(), ""});
         one != by_name_and_device_.end() && one->first.first == node.layer(); ++one)
      own.push_back(one->second);
    if (own.empty() && named(node.layer()) != kNone) own = {named(node.layer())};
    std::ranges::sort(own);
    for (size_t i = 1; i < own.size(); ++i) link(own[i - 1], own[i]);
    std::vector<int> made = own.empty() ? own : std::vector{own.back()};
    for (const ValueId id : node.inputs) {
      for (const int maker : makers[id]) {
        if (!own.empty()) link(maker, own.front());
        if (own.empty() && std::ranges::count(made, maker) == 0) made.push_back(maker);
      }
    }
    for (const ValueId id : node.outputs) makers[id] = made;
  }
}

void Network::add_costs(const Profile& profile) {
  for (const Layer& layer : profile.layers) {
    if (layer.device == Processor::CallOverhead) {
      of_layer_.push_back(kNone);
      continue;
    }
    const char* device = layer.device == Processor::Npu ? "npu" : "cpu";
    const auto known = by_name_and_device_.find({layer.name, device});
    of_layer_.push_back(known != by_name_and_device_.end()
                            ? known->second
                            : add({layer.name, {}, layer.op, layer.output, device, layer.reason}));
    Entry& entry = entries_[of_layer_.back()];
    if (entry.row.op == "layout copy") entry.row.op = layer.op, entry.row.output = layer.output;
    entry.cost.add(layer);
    entry.cost.device = layer.device;
    entry.cost.host_bytes += layer.host_bytes;
    if (layer.device == Processor::Cpu) widen(entry, layer.start, layer.start + layer.cycles);
  }
  for (const Call& call : profile.calls) add_times(call);
}

void Network::add_times(const Call& call) {
  std::vector<int> order;  // The order of the kernels' entries.
  std::map<int, size_t> last;
  for (size_t i = 0; i < call.layer_of.size(); ++i) {
    if (!call.program.instructions[i].kernel()) continue;
    const timing::InstructionTime& time = call.timeline.instructions[i];
    order.push_back(of_layer(call.layer_of[i]));
    last[order.back()] = order.size();
    widen(entries_[order.back()], call.start + time.start, call.start + time.end);
  }
  for (size_t first = 0; first < order.size();) {
    size_t end = first + 1;
    bool is_mixed = false;
    for (size_t i = first; i < end; ++i) {
      end = std::max(end, last[order[i]]);
      is_mixed |= order[i] != order[first];
    }
    for (size_t i = first; i < end && is_mixed; ++i)
      entries_[order[i]].fusion_group = fusion_groups_;
    fusion_groups_ += is_mixed ? 1 : 0;
    first = end;
  }
}

}  // namespace tg::profile
