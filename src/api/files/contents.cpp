#include "api/files/contents.hpp"

#include <cmath>

#include "base/error.hpp"
#include "base/text.hpp"
#include "report/json.hpp"
#include "runtime/shapes.hpp"

namespace tg::api {
namespace {

using report::Json;

Json plan_json(const Plan& plan) {
  Json json{
      {"name", plan.name}, {"npu_calls", count_npu_calls(plan.graph)}, {"exact", plan.is_exact}};
  if (plan.sqnr_db) json["equals_source"] = std::isinf(*plan.sqnr_db);
  if (plan.sqnr_db && std::isfinite(*plan.sqnr_db)) json["sqnr_db"] = *plan.sqnr_db;
  return json;
}

std::string sqnr_text(const std::optional<double>& sqnr_db) {
  return !sqnr_db ? "" : std::isinf(*sqnr_db) ? "equal" : fmt::format("{:.1f} dB", *sqnr_db);
}

}  // namespace

report::Table add_contents(const Bundle& bundle, int64_t file_bytes, Json& json) {
  const Sharing sharing = constant_sharing(bundle);
  const int64_t shared = sharing.apart - sharing.stored;
  Json package{{"bytes", file_bytes}, {"constant_bytes", sharing.stored}, {"shared_bytes", shared}};
  report::Table table{
      fmt::format("model.tgx: {}, with {} of constants; sharing saves {}", size_text(file_bytes),
                  size_text(sharing.stored), size_text(shared)),
      {"shape", "plan", "NPU calls", "results", "against the source (measured)"}};
  for (size_t index = 0; index < bundle.size(); ++index) {
    const std::vector<Shape>& shapes = bundle.input_shapes(index);
    Json& variant = package["shapes"].emplace_back(Json{{"inputs", Json::object()}});
    for (size_t i = 0; i < shapes.size(); ++i)
      variant["inputs"][bundle.input_names()[i]] = shapes[i];
    for (const Plan& plan : bundle.variant(index).plans) {
      const bool is_main = !variant.contains("plans");
      variant["plans"].push_back(plan_json(plan));
      table.rows.push_back({is_main ? shapes_text(bundle.input_names(), shapes) : "", plan.name,
                            std::to_string(count_npu_calls(plan.graph)),
                            is_main         ? "main"
                            : plan.is_exact ? "the same"
                                            : "may differ",
                            sqnr_text(plan.sqnr_db)});
    }
  }
  json["package"] = std::move(package);
  return table;
}

}  // namespace tg::api
