#include "report/page/deployment.hpp"

#include <set>

#include "base/words.hpp"
#include "profile/bandwidth.hpp"
#include "profile/registers.hpp"
#include "report/profile/json.hpp"
#include "report/profile/observed.hpp"
#include "report/reports.hpp"

namespace tg::report::page {
namespace {

using profile::ErrorsByNode;
using profile::LayerError;
using profile::Network;

constexpr const char* kStatusNames[] = {"good", "warning", "bad", "plain"};
/// With more instructions, the lists of instructions and tensors are left out, so that the page
/// still opens.
constexpr int64_t kMostInstructions = 20000;
constexpr int kBandwidthSteps = 1024;

void add_first_screen(const FirstScreen& screen, Json& json) {
  for (const Answer& answer : screen.answers) {
    Json& entry = json["answers"].emplace_back();
    entry["id"] = answer.id;
    entry["question"] = answer.question;
    entry["status"] = kStatusNames[static_cast<int>(answer.status)];
    entry["headline"] = answer.headline;
    entry["detail"] = answer.detail;
    if (!answer.basis.empty()) entry["basis"] = answer.basis;
    entry["nodes"] = answer.nodes;
  }
  json["next_steps"] = Json::array();
  for (const NextStep& step : screen.steps) {
    Json& entry = json["next_steps"].emplace_back();
    entry["what"] = step.what;
    entry["advice"] = step.all_advice();
    entry["nodes"] = step.nodes;
  }
}

/// A page has many breakdowns, so it leaves out what took no time.
void drop_zeros(Json& spent) {
  for (auto one = spent.begin(); one != spent.end();)
    one = *one > 0 ? std::next(one) : spent.erase(one);
}

Json error_json(const LayerError& error) {
  Json json;
  json["sqnr_db"] = rounded(error.sqnr_db);
  if (!error.held.is_empty()) json["held"] = std::array{error.held.min, error.held.max};
  json["range"] = std::array{error.exact.range.min, error.exact.range.max};
  json["exact"] = error.exact.counts;
  json["quantised"] = error.quantised.counts;
  json["largest_error"] = error.error.range.max;
  json["errors"] = error.error.counts;
  return json;
}

Json node_json(const Network::Entry& entry, const Profile* profile) {
  Json json = json_of(entry.row);
  if (entry.row.folded.empty()) json.erase("folded");
  json["inputs"] = entry.inputs;
  if (entry.fusion_group != Network::kNone) json["fusion_group"] = entry.fusion_group;
  if (!entry.is_timed) return json;
  json["start"] = whole(entry.start);
  json["end"] = whole(entry.end);
  add_costs(*profile, entry.cost, json);
  if (json.contains("spent_cycles")) drop_zeros(json["spent_cycles"]);
  return json;
}

void add_machine(const Profile& profile, Json& json) {
  const profile::Bandwidth bandwidth(profile);
  const double step = profile.cycles / kBandwidthSteps;
  json["peak_macs_per_cycle"] = profile.model->npu().peak_macs[NumberType::Int8];
  for (size_t i = 0; i < profile.memories().size(); ++i) {
    const Memory& memory = profile.memories()[i];
    Json& entry = json["memories"].emplace_back();
    entry["name"] = memory.name;
    entry["is_sram"] = memory.name == profile.target().sram().name;
    entry["bytes_per_cycle"] = memory.bytes_per_cycle;
    if (memory.banks > 0) entry["bank_bytes"] = memory.bank_bytes();
    std::vector<double> shares(kBandwidthSteps);
    for (int at = 0; at < kBandwidthSteps; ++at) {
      shares[at] = rounded(bandwidth.percent(i, {at * step, (at + 1) * step}) / 100);
    }
    entry["bandwidth_shares"] = shares;
  }
  for (const profile::Layer& layer : profile.layers) {
    if (layer.device == profile::Processor::CallOverhead)
      json["hand_overs"].push_back(
          std::array{whole(layer.start), whole(layer.start + layer.cycles)});
  }
}

void add_tensors(const Profile& profile, const std::vector<profile::Buffer>& tensors,
                 const Network& network, Json& json) {
  const auto nodes_of = [&](std::vector<int> layers) {
    for (int& layer : layers) layer = network.of_layer(layer);
    std::ranges::sort(layers);
    layers.erase(std::unique(layers.begin(), layers.end()), layers.end());
    return layers;
  };
  Json& list = json["tensors"] = Json::array();
  for (const profile::Buffer& tensor : tensors) {
    Json& entry = list.emplace_back(tensor_json(profile, tensor));
    entry.erase("layer");
    entry["shape"] = tensor.shape;
    entry["writers"] = nodes_of(tensor.writers);
    entry["readers"] = nodes_of(tensor.readers);
  }
}

Json instruction_json(const profile::Call& call, size_t index, const Network& network) {
  Json json = report::instruction_json(call, index);
  for (const char* key : {"layer", "ready", "waited_for", "block"}) json.erase(key);
  drop_zeros(json["spent_cycles"]);
  json["node"] = network.of_layer(call.layer_of[index]);
  json["core"] = call.program.instructions[index].core;
  json["registers"] = Json::object();
  return json;
}

void add_instructions(const Profile& profile, const Network& network, Json& json) {
  Json list = Json::array();
  Json firsts = Json::array();
  for (const profile::Call& call : profile.calls) {
    firsts.push_back(call.first);
    for (size_t i = 0; i < call.layer_of.size(); ++i)
      list.push_back(instruction_json(call, i, network));
  }
  for (const auto& [command, instruction] : profile::list_commands(profile)) {
    if (command.sets_register && instruction < std::ssize(list))
      list[instruction]["registers"][std::string(command.name)] = command.value;
  }
  json["call_starts"] = std::move(firsts);
  json["instructions"] = std::move(list);
  json["idle_gaps"] = idle_gaps_json(profile);
}

/// Adds one entry for each id, over all calls.
void add_unproven(const Profile& profile, const Network& network, Json& json) {
  Json list = Json::array();
  for (const profile::Call& call : profile.calls) {
    const auto unproven = profile.model->instruction_set().find_unproven(call.program);
    if (!unproven) return;
    for (const auto& [id, what, instructions] : *unproven) {
      const auto known = std::find_if(list.begin(), list.end(),
                                      [name = id](const Json& one) { return one["id"] == name; });
      Json& entry = known != list.end() ? *known : list.emplace_back();
      if (entry.is_null()) entry = {{"id", id}, {"what", what}, {"kernels", 0}};
      auto nodes = entry.value("nodes", std::set<int>());
      for (const size_t index : instructions) nodes.insert(network.of_layer(call.layer_of[index]));
      nodes.erase(Network::kNone);
      entry["kernels"] = entry["kernels"].get<size_t>() + instructions.size();
      entry["nodes"] = nodes;
    }
  }
  json["unproven"] = std::move(list);
}

ErrorsByNode errors_by_node(const Network& network, const profile::LayerErrors* errors) {
  ErrorsByNode found(network.entries().size());
  if (!errors) return found;
  for (const LayerError& error : errors->layers) {
    const int node = network.named(error.layer);
    if (node != Network::kNone) found[node] = &error;
  }
  return found;
}

void add_diagnosis(const PageSubject& of, const Network& network, Json& json) {
  Json& own = json["diagnosis"] = json_of(of.summary.file, *of.diagnosis);
  for (const char* key : {"layers", "culprits", "repairs"}) {
    for (size_t i = 0; i < own[key].size(); ++i) {
      const int node = network.named(own[key][i]["name"].get<std::string>());
      if (node != Network::kNone) own[key][i]["node"] = node;
    }
  }
}

void add_observed(const tensorglass::ObservedResult& observed, const Network& network, Json& json) {
  Json& own = json["observed"] = json_of(observed);
  for (size_t i = 0; i < observed.layers.size(); ++i) {
    const int node = network.named(observed.layers[i].name);
    if (node != Network::kNone) own["layers"][i]["node"] = node;
  }
}

Page page_of(const std::string& title, const FirstScreen& screen, const Json& json) {
  return {std::make_shared<Json>(json),
          html_page(title, screen, json.dump(-1, ' ', true, Json::error_handler_t::replace)),
          screen};
}

}  // namespace

Page deployment_page(const PageSubject& of) {
  const Profile* profile = of.profile;
  const std::vector<profile::Buffer> tensors =
      profile ? profile::find_tensors(*profile) : std::vector<profile::Buffer>();
  const Network network =
      of.source ? Network(of.summary.layers, *of.source, profile) : Network(*profile, tensors);
  const ErrorsByNode errors = errors_by_node(network, of.errors);
  const FirstScreen screen = profile::first_screen(of, network, errors);

  Json json = of.printed ? *of.printed : json_of(of.summary);
  json["command"] = of.command;
  add_first_screen(screen, json);
  if (of.sram_bytes) json["sram_limit_bytes"] = *of.sram_bytes;
  if (profile) add_totals(*profile, json["profile"]);
  Json& nodes = json["nodes"] = Json::array();
  for (const Network::Entry& entry : network.entries()) {
    const LayerError* error = errors[nodes.size()];
    nodes.push_back(node_json(entry, profile));
    if (error) nodes.back()["error"] = error_json(*error);
  }
  if (of.errors) {
    json["layer_errors"]["samples"] = of.errors->samples;
    json["layer_errors"]["against"] =
        of.errors->has_float_model ? "float_model" : "rounded_weights";
  }
  if (of.observed) add_observed(*of.observed, network, json);
  if (of.diagnosis) add_diagnosis(of, network, json);
  if (profile && !profile->calls.empty()) {
    add_machine(*profile, json);
    add_unproven(*profile, network, json);
    if (profile->instruction_count() <= kMostInstructions) {
      add_tensors(*profile, tensors, network, json);
      add_instructions(*profile, network, json);
    }
  }
  return page_of(of.summary.file + " on " + of.summary.target, screen, json);
}

Page comparison_page(const std::string& file, const std::vector<Standing>& rows,
                     const std::vector<Json>& reports) {
  const FirstScreen screen = profile::first_screen(rows);
  Json json = json_of(file, rows);
  json["command"] = "compare";
  add_first_screen(screen, json);
  for (size_t i = 0; i < reports.size(); ++i) {
    if (!reports[i].is_null()) json["targets"][i]["report"] = reports[i];
  }
  return page_of(file, screen, json);
}

}  // namespace tg::report::page
