#include "results.hpp"

#include <nanobind/stl/string.h>

#include <array>

namespace tensorglass::python {
namespace {

/// The name of a struct's Python class, and the struct's members in the order of its fields.
template <class T>
constexpr std::nullptr_t kRecord = nullptr;
#define RECORD(T, ...) \
  template <>          \
  constexpr auto kRecord<T> = std::pair(#T, std::tuple(__VA_ARGS__))
RECORD(TensorInfo, &TensorInfo::name, &TensorInfo::element, &TensorInfo::shape, &TensorInfo::scales,
       &TensorInfo::zero_points, &TensorInfo::axis, &TensorInfo::open_axes);
RECORD(Layer, &Layer::name, &Layer::folded, &Layer::op, &Layer::place, &Layer::reason,
       &Layer::rewrites);
RECORD(Memory, &Memory::sram_bytes, &Memory::arena_bytes, &Memory::constant_bytes,
       &Memory::command_bytes, &Memory::flash_bytes);
RECORD(WrittenModel, &WrittenModel::summary, &WrittenModel::bytes, &WrittenModel::recipe_path);
RECORD(OutputDifference, &OutputDifference::name, &OutputDifference::values_differing,
       &OutputDifference::largest_error, &OutputDifference::sqnr_db);
RECORD(RunResult, &RunResult::is_simulated, &RunResult::samples, &RunResult::files,
       &RunResult::differences, &RunResult::metric, &RunResult::score);
RECORD(LayerNoise, &LayerNoise::name, &LayerNoise::op, &LayerNoise::own_sqnr_db,
       &LayerNoise::accumulated_sqnr_db, &LayerNoise::share);
RECORD(AccuracyRemedy, &AccuracyRemedy::action, &AccuracyRemedy::how, &AccuracyRemedy::gain_db);
RECORD(Culprit, &Culprit::layer, &Culprit::cause, &Culprit::evidence, &Culprit::remedies);
RECORD(DiagnosisResult, &DiagnosisResult::accuracy, &DiagnosisResult::layers,
       &DiagnosisResult::culprits, &DiagnosisResult::remedies, &DiagnosisResult::needs_retraining,
       &DiagnosisResult::warnings);
RECORD(LayerCycles, &LayerCycles::name, &LayerCycles::op, &LayerCycles::is_simulated,
       &LayerCycles::cycles, &LayerCycles::macs, &LayerCycles::bound);
RECORD(SpeedRemedy, &SpeedRemedy::action, &SpeedRemedy::gain);
RECORD(Finding, &Finding::id, &Finding::cycles, &Finding::what, &Finding::advice, &Finding::layers,
       &Finding::is_symptom, &Finding::remedies);
RECORD(ObservedCount, &ObservedCount::name, &ObservedCount::predicted, &ObservedCount::observed);
RECORD(ObservedResult, &ObservedResult::source, &ObservedResult::runs, &ObservedResult::spread,
       &ObservedResult::npu_cycles, &ObservedResult::cycles, &ObservedResult::counters,
       &ObservedResult::layers, &ObservedResult::passed_self_test,
       &ObservedResult::first_wrong_layer);
RECORD(FittedParameter, &FittedParameter::field, &FittedParameter::before, &FittedParameter::after,
       &FittedParameter::status, &FittedParameter::confounded_with);
RECORD(FittedLog, &FittedLog::log_path, &FittedLog::observed, &FittedLog::before,
       &FittedLog::after);
RECORD(Generation, &Generation::tokens, &Generation::text, &Generation::stop,
       &Generation::prompt_tokens, &Generation::cached_prompt_tokens, &Generation::first_token_ms,
       &Generation::prompt_tokens_per_second, &Generation::tokens_per_second);
RECORD(LanguageLoss, &LanguageLoss::part, &LanguageLoss::kl, &LanguageLoss::top1_agreement);
RECORD(LanguageSpeed, &LanguageSpeed::target, &LanguageSpeed::settings, &LanguageSpeed::context,
       &LanguageSpeed::failure, &LanguageSpeed::is_simulated, &LanguageSpeed::first_token_ms,
       &LanguageSpeed::tokens_per_second, &LanguageSpeed::prompt_bound,
       &LanguageSpeed::decode_bound);
RECORD(LanguageQuality, &LanguageQuality::tokens, &LanguageQuality::kl,
       &LanguageQuality::top1_agreement, &LanguageQuality::perplexity,
       &LanguageQuality::float_perplexity, &LanguageQuality::kinds, &LanguageQuality::layers);
RECORD(FitResult, &FitResult::parameters, &FitResult::logs);
RECORD(ProfileResult, &ProfileResult::cycles, &ProfileResult::milliseconds,
       &ProfileResult::npu_cycles, &ProfileResult::mac_utilisation, &ProfileResult::layers,
       &ProfileResult::findings, &ProfileResult::observed);
RECORD(Latency, &Latency::min_ms, &Latency::median_ms, &Latency::mean_ms, &Latency::p99_ms,
       &Latency::max_ms, &Latency::jitter);
RECORD(KernelTime, &KernelTime::name, &KernelTime::sources, &KernelTime::kernel,
       &KernelTime::output, &KernelTime::median_ms, &KernelTime::macs, &KernelTime::share_of_peak);
RECORD(BenchResult, &BenchResult::is_simulated, &BenchResult::threads, &BenchResult::kernels,
       &BenchResult::runs, &BenchResult::latency, &BenchResult::peak_memory_bytes,
       &BenchResult::arena_bytes, &BenchResult::peak_float_gmacs, &BenchResult::peak_integer_gmacs,
       &BenchResult::layers);
RECORD(ClientResult, &ClientResult::name, &ClientResult::inferences, &ClientResult::done,
       &ClientResult::failed, &ClientResult::late, &ClientResult::wrong, &ClientResult::fell_back,
       &ClientResult::overdue, &ClientResult::latency, &ClientResult::peak_per_second,
       &ClientResult::sustained_per_second);
RECORD(ScenarioResult, &ScenarioResult::duration_ms, &ScenarioResult::clients,
       &ScenarioResult::problems);
RECORD(Score, &Score::metric, &Score::before, &Score::after);
RECORD(Standing, &Standing::target, &Standing::settings, &Standing::failure,
       &Standing::is_simulated, &Standing::coverage, &Standing::cpu_layers, &Standing::partitions,
       &Standing::is_accuracy_known, &Standing::sqnr_db, &Standing::judged_on, &Standing::score,
       &Standing::milliseconds, &Standing::per_second, &Standing::external_bytes,
       &Standing::millijoules, &Standing::utilisation, &Standing::bound,
       &Standing::cpu_milliseconds, &Standing::cpu_millijoules);
RECORD(Check, &Check::id, &Check::status, &Check::finding, &Check::remedy);
RECORD(DeliverableResult, &DeliverableResult::file, &DeliverableResult::passed,
       &DeliverableResult::checks);
RECORD(AssemblyResult, &AssemblyResult::npu_calls, &AssemblyResult::instructions);
RECORD(TargetInfo, &TargetInfo::name, &TargetInfo::description, &TargetInfo::has_npu);
#undef RECORD

template <class T>
concept Record = requires { kRecord<T>.second; };
template <class T>
concept Optional = requires(T value) { value.has_value(); };
template <class T>
concept List = std::is_same_v<T, std::vector<typename T::value_type>>;

nb::object class_named(const char* name) {
  return nb::module_::import_("tensorglass.results").attr(name);
}

nb::object replacing(const std::string& text) {
  return nb::steal(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "replace"));
}

template <class T>
nb::object convert(const T& value) {
  if constexpr (Record<T>) {
    return std::apply(
        [&](auto... member) { return class_named(kRecord<T>.first)(convert(value.*member)...); },
        kRecord<T>.second);
  } else if constexpr (std::is_same_v<T, Summary>) {
    return class_named("Summary")(convert(value.target), convert(value.signature.inputs),
                                  convert(value.signature.outputs), convert(value.layers),
                                  value.npu_calls, convert(value.memory), convert(value.cycles),
                                  convert(value.accuracy), convert(value.warnings));
  } else if constexpr (std::is_same_v<T, std::vector<OutputAccuracy>>) {
    nb::dict by_name;
    for (const auto& [name, sqnr_db] : value) by_name[to_str(name)] = sqnr_db;
    return by_name;
  } else if constexpr (List<T>) {
    nb::list list;
    for (const auto& item : value) list.append(convert(item));
    return list;
  } else if constexpr (Optional<T>) {
    return value ? convert(*value) : nb::none();
  } else if constexpr (std::is_same_v<T, Layer::Place>) {
    return nb::str(std::array{"npu", "cpu", "application"}[static_cast<size_t>(value)]);
  } else if constexpr (std::is_same_v<T, Check::Status>) {
    return nb::str(std::array{"pass", "fail", "skipped"}[static_cast<size_t>(value)]);
  } else if constexpr (std::is_same_v<T, std::string>) {
    return to_str(value);
  } else if constexpr (std::is_same_v<T, std::monostate>) {
    return nb::none();
  } else {
    return nb::cast(value);
  }
}

/// Undoes convert(), for the types that a row of a comparison has.
template <class T>
void restore(nb::handle object, T& value) {
  if constexpr (Record<T>) {
    const nb::list fields = nb::cast<nb::dict>(object.attr("__dict__")).values();
    if (fields.size() != std::tuple_size_v<decltype(kRecord<T>.second)>)
      throw Error(ErrorKind::BadInput, "a row was made by another release");
    size_t next = 0;
    std::apply([&](auto... member) { (restore(fields[next++], value.*member), ...); },
               kRecord<T>.second);
  } else if constexpr (List<T>) {
    for (const nb::handle item : object) restore(item, value.emplace_back());
  } else if constexpr (Optional<T>) {
    if (!object.is_none()) restore(object, value.emplace(typename T::value_type()));
  } else if constexpr (std::is_same_v<T, std::string>) {
    value = from_str(object);
  } else {
    value = nb::cast<T>(object);
  }
}

JsonValue json_from(nb::handle object) {
  // Unlike a path, a name in a report may hold a null character.
  const auto text_of = [](nb::handle text) { return nb::cast<std::string>(text); };
  if (object.is_none()) return {};
  if (nb::isinstance<nb::bool_>(object)) return {nb::cast<bool>(object)};
  if (nb::isinstance<nb::int_>(object)) return {nb::cast<int64_t>(object)};
  if (nb::isinstance<nb::float_>(object)) return {nb::cast<double>(object)};
  if (nb::isinstance<nb::str>(object)) return {text_of(object)};
  JsonValue::Object all;
  if (nb::isinstance<nb::list>(object)) {
    for (const nb::handle item : object) all.values.push_back(json_from(item));
    return {std::move(all.values)};
  }
  for (const auto [key, item] : nb::cast<nb::dict>(object)) {
    all.keys.push_back(text_of(key));
    all.values.push_back(json_from(item));
  }
  return {std::move(all)};
}

}  // namespace

nb::object to_python(const JsonValue& value) {
  const auto one = []<class T>(const T& held) -> nb::object {
    if constexpr (std::is_same_v<T, JsonValue::Object>) {
      nb::dict dict;
      for (size_t i = 0; i < held.keys.size(); ++i)
        dict[replacing(held.keys[i])] = to_python(held.values[i]);
      return dict;
    } else if constexpr (List<T>) {
      nb::list list;
      for (const JsonValue& item : held) list.append(to_python(item));
      return list;
    } else if constexpr (std::is_same_v<T, std::string>) {
      return replacing(held);
    } else {
      return convert(held);
    }
  };
  return std::visit(one, value.value);
}

nb::object to_python(const std::vector<TensorInfo>& tensors) { return convert(tensors); }

nb::object to_python(const Generation& generation) { return convert(generation); }

nb::object to_python(const Report& report) {
  nb::dict outputs;
  for (const Array& array : report.outputs) outputs[to_str(array.name)] = to_numpy(array);
  return nb::make_tuple(
      to_str(report.text), to_python(report.fields),
      std::visit([](const auto& result) { return convert(result); }, report.result), report.passed,
      outputs, to_str(report.html));
}

nb::object to_python(const RowResult& row) {
  return nb::make_tuple(convert(row.release), convert(row.standing), static_cast<int>(row.failure),
                        to_python(row.report), convert(row.inputs));
}

RowResult row_from(nb::handle row) {
  RowResult result{.failure = static_cast<ErrorKind>(nb::cast<int>(row[2])),
                   .report = json_from(row[3])};
  restore(row[0], result.release);
  restore(row[1], result.standing);
  restore(row[4], result.inputs);
  return result;
}

}  // namespace tensorglass::python
