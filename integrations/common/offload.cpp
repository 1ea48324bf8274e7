#include "common/offload.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>
#include "common/report_folder.hpp"

namespace tensorglass::hosts {

Session& Part::session(const Shapes& shapes) {
  const std::lock_guard lock(mutex_);
  if (session_) return *session_;
  Options options = options_;
  for (size_t i = 0; i < shapes.size() && is_open_; ++i) options.shapes[inputs[i]] = shapes[i];
  Session made(path_, options);
  if (!report_path_.empty()) {
    options.report_path = report_path_;
    options.note = nullptr;
    // These three are for the session alone.
    options.cache_folder.clear();
    options.cache_bytes = Options().cache_bytes;
    options.fallback = true;
    profile(path_, {}, options);
  }
  return session_.emplace(std::move(made));
}

void Part::open() {
  if (!is_open_) session({});
}

std::shared_ptr<const Signature> Part::prepare(const Shapes& shapes) {
  return session(shapes).prepare(shapes);
}

void Part::run(std::span<const Input> from, std::span<const Output> to) {
  session_.value().run(from, to);
}

Offload::Offload(const HostGraph& graph, const Settings& settings)
    : graph_(graph),
      settings_(settings),
      choice_(choose(graph, settings)),
      part_of_(graph.nodes.size()) {}

/// Gives the partition's inputs when the model runs on the user's samples. It gives nothing if
/// those inputs are the samples themselves.
std::vector<Array> Offload::samples_for(const Ports& ports, const std::string& name) const {
  const std::vector<int> producers = graph_.producers();
  if (std::ranges::all_of(ports.inputs, [&](int id) { return producers[id] < 0; })) return {};
  std::vector<bool> is_needed(graph_.values.size());
  for (const int id : ports.inputs) is_needed[id] = true;
  std::vector<int> before;
  for (int index = static_cast<int>(graph_.nodes.size()); index-- > 0;) {
    if (std::ranges::none_of(graph_.nodes[index].outputs, [&](int id) { return is_needed[id]; }))
      continue;
    before.push_back(index);
    for (const int id : graph_.nodes[index].inputs) is_needed[id] = true;
  }
  std::ranges::reverse(before);
  Ports own{{}, ports.inputs};
  for (int id = 0; id < std::ssize(producers); ++id) {
    if (is_needed[id] && producers[id] < 0 && !graph_.values[id].is_constant)
      own.inputs.push_back(id);
  }
  const Options& given = settings_.options;
  Options options{
      .threads = given.threads, .preprocessing = given.preprocessing, .return_outputs = true};
  const Model model = model_of(graph_.model(before, own), "before-" + name);
  return run(model.lend_to(options), given.calibration_path, "", options).outputs;
}

std::shared_ptr<Part> Offload::cut(std::span<const int> nodes) {
  const std::string name = "part" + std::to_string(++part_count_);
  for (const int index : nodes) part_of_[index] = part_count_;
  auto part = std::make_shared<Part>();
  part->ports = graph_.ports_of(nodes);
  for (const int id : part->ports.inputs) {
    part->inputs.push_back(graph_.values[id].name);
    part->is_open_ |= graph_.values[id].is_open;
  }
  for (const int id : part->ports.outputs) part->outputs.push_back(graph_.values[id].name);
  if (!settings_.report_folder.empty())
    part->report_path_ = claim_page(settings_.report_folder, part_count_);
  Options& options = part->options_ = settings_.options;
  part->path_ = model_of(graph_.resizable_model(nodes, part->ports), name).lend_to(options);
  for (const int id : part->ports.inputs) {
    const HostGraph::Value& value = graph_.values[id];
    if (!value.shape.empty()) options.shapes[value.name] = value.shape;
  }
  if (options.calibration_path.empty()) return part;
  if (std::vector<Array> samples = samples_for(part->ports, name); !samples.empty()) {
    options.calibration_path = name + "-samples";
    options.arrays[options.calibration_path] = std::move(samples);
    options.preprocessing = {};
  }
  return part;
}

bool Offload::leaves_any() const { return std::ranges::count(part_of_, 0) > 0; }

std::string Offload::finish() const {
  using Json = nlohmann::ordered_json;
  const auto text_of = [](const Json& json, int indent) {
    return json.dump(indent, ' ', true, Json::error_handler_t::replace);
  };
  Json nodes = Json::array();
  std::string first_left;
  for (size_t index = 0; index < graph_.nodes.size(); ++index) {
    const HostGraph::Node& node = graph_.nodes[index];
    Json& row = nodes.emplace_back(
        Json{{"name", node.name}, {"op", node.op}, {"ours", part_of_[index] > 0}});
    if (part_of_[index] > 0) row["part"] = part_of_[index];
    if (part_of_[index] == 0) row["reason"] = choice_.reasons[index];
    if (part_of_[index] == 0 && first_left.empty() && node.kind == HostGraph::Node::Kind::Plain)
      first_left = ". The first that stays with the host is " + text_of(node.name, -1) + ": " +
                   text_of(choice_.reasons[index], -1);
  }
  if (!settings_.report_folder.empty()) {
    const Json report{{"format", 1},
                      {"target", settings_.options.target},
                      {"parts", part_count_},
                      {"nodes", nodes}};
    finish_report(settings_.report_folder, text_of(report, 2) + '\n', part_count_);
  }
  return "Tensorglass takes " +
         std::to_string(std::ssize(part_of_) - std::ranges::count(part_of_, 0)) + " of " +
         std::to_string(part_of_.size()) + " nodes, in " + std::to_string(part_count_) +
         (part_count_ == 1 ? " part" : " parts") + first_left;
}

}  // namespace tensorglass::hosts
