// Options from keyword arguments. tensorglass/options.py declares them for users.
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <cstring>

#include "binding.hpp"
#include "tensorglass/option_text.hpp"

namespace tensorglass::python {
namespace {

void take_option(Fields& fields, const Option& option, Options& options) {
  using enum Option::Kind;
  const char* keyword = option.keyword.c_str();
  if (option.kind == Size || option.kind == Choice) {
    if (const nb::object value = fields[keyword]; !value.is_none())
      option.set(options, from_str(nb::str(value)));
  } else if (option.kind == List) {
    std::vector<std::string> items;
    fields.take(keyword, items);
    for (const std::string& item : items) option.set(options, item);
  } else {
    std::visit([&](auto* field) { fields.take(keyword, *field); }, option.field(options));
  }
}

/// `given` maps each path to a mapping from names to arrays.
void take_arrays(nb::handle given, Options& options) {
  for (const auto [path, arrays] : nb::cast<nb::dict>(given)) {
    std::vector<Array>& lent = options.arrays[from_str(path)];
    for (const auto [name, object] : nb::cast<nb::dict>(arrays)) {
      const auto array = std::make_shared<Readable>(nb::cast<Readable>(object, false));
      lent.push_back({from_str(name),
                      element_name(array->dtype()),
                      {array->shape_ptr(), array->shape_ptr() + array->ndim()},
                      array->data(),
                      array});
    }
  }
}

void take_data(Fields& fields, Options& options) {
  if (const nb::object arrays = fields["_arrays"]; !arrays.is_none()) take_arrays(arrays, options);
  if (const nb::object models = fields["_models"]; !models.is_none()) {
    for (const auto [name, object] : nb::cast<nb::dict>(models)) {
      const auto bytes = nb::cast<nb::bytes>(object);
      const auto* start = static_cast<const uint8_t*>(bytes.data());
      Model::from_bytes({start, start + bytes.size()}, from_str(name)).lend_to(options);
    }
  }
}

CustomMetric metric_from(nb::handle object) {
  const Held metric = hold(object);
  const auto add = [metric](int64_t sample, const std::vector<CustomMetric::Output>& outputs) {
    const nb::gil_scoped_acquire held;
    nb::dict arrays;
    for (const auto& [name, shape, values] : outputs)
      arrays[to_str(name)] = copy_to_array("float32", shape, values.data());
    metric->attr("add")(sample, arrays);
  };
  return {from_str(nb::getattr(object, "name", nb::str("score"))), add, [metric] {
            const nb::gil_scoped_acquire held;
            return static_cast<double>(nb::float_(metric->attr("finish")()));
          }};
}

nb::dict attribute_dict(const CustomOperator::Attributes& attributes) {
  nb::dict all;
  for (const auto& [name, values] : attributes.integers) all[to_str(name)] = nb::cast(values);
  for (const auto& [name, values] : attributes.reals) all[to_str(name)] = nb::cast(values);
  for (const auto& [name, values] : attributes.strings) all[to_str(name)] = nb::cast(values);
  return all;
}

/// `object` is a tensorglass.options._Operator. It gets copies, which it may keep.
CustomOperator operator_from(nb::handle object) {
  using Type = CustomOperator::Type;
  using Types = std::vector<std::pair<std::string, std::vector<int64_t>>>;
  const Held own = hold(object);
  const auto output_types = [own](const std::vector<Type>& inputs,
                                  const CustomOperator::Attributes& attributes) {
    const nb::gil_scoped_acquire held;
    Types given;
    for (const auto& [element, shape] : inputs) given.emplace_back(element, shape);
    std::vector<Type> outputs;
    for (auto& [element, shape] :
         nb::cast<Types>(own->attr("output_types")(given, attribute_dict(attributes))))
      outputs.push_back({element, shape});
    return outputs;
  };
  const auto compute = [own](const std::vector<CustomOperator::Input>& inputs,
                             const std::vector<CustomOperator::Output>& outputs,
                             const CustomOperator::Attributes& attributes) {
    const nb::gil_scoped_acquire held;
    nb::list arrays;
    for (const auto& [type, data] : inputs)
      arrays.append(copy_to_array(type.element, type.shape, data));
    const auto results =
        nb::cast<std::vector<Readable>>(own->attr("compute")(arrays, attribute_dict(attributes)));
    const auto is_as_declared = [](const auto& result, const CustomOperator::Output& output) {
      return result.dtype() == dtype_of(output.type.element) &&
             std::ranges::equal(std::span(result.shape_ptr(), result.ndim()), output.type.shape);
    };
    if (!std::ranges::equal(results, outputs, is_as_declared))
      throw Error(ErrorKind::BadInput,
                  "a custom operator's compute() does not give what its output_types() declared");
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (results[i].nbytes() > 0)
        std::memcpy(outputs[i].data, results[i].data(), results[i].nbytes());
    }
  };
  return {output_types, compute};
}

void take_callbacks(Fields& fields, Options& options) {
  if (const nb::object note = fields["note"]; !note.is_none()) {
    options.note = [call = hold(note)](const std::string& text) {
      const nb::gil_scoped_acquire held;
      (*call)(to_str(text));
    };
  }
  if (const nb::object progress = fields["progress"]; !progress.is_none()) {
    options.progress = [call = hold(progress)](const std::string& step, int64_t done,
                                               int64_t total) {
      const nb::gil_scoped_acquire held;
      (*call)(to_str(step), done, total);
    };
  }
  if (const nb::object dump = fields["dump"]; !dump.is_none()) {
    options.dump = [call = hold(dump)](const std::string& stage, const std::string& text) {
      const nb::gil_scoped_acquire held;
      (*call)(to_str(stage), to_str(text));
    };
  }
  if (const nb::object metric = fields["custom_metric"]; !metric.is_none())
    options.custom_metric = metric_from(metric);
  if (const nb::object operators = fields["custom_operators"]; !operators.is_none()) {
    for (const auto [key, object] : nb::cast<nb::dict>(operators))
      options.custom_operators[{from_str(key[0]), from_str(key[1])}] = operator_from(object);
  }
}

}  // namespace

nb::object Fields::operator[](const char* key) {
  known_.emplace_back(key);
  return given_.contains(key) ? nb::object(given_[key]) : nb::none();
}

bool Fields::read(nb::handle value, std::string& field) {
  if (!nb::isinstance<nb::str>(value)) return false;
  field = from_str(value);
  return true;
}

bool Fields::read(nb::handle value, std::vector<std::string>& field) {
  return read(value, field.emplace_back()) || nb::try_cast(value, field);
}

bool Fields::read(nb::handle value, std::vector<double>& field) {
  return nb::try_cast(value, field) || nb::try_cast(value, field.emplace_back());
}

void Fields::refuse(const char* key, nb::handle value) {
  constexpr size_t kLongest = 80;
  const nb::object shown = nb::module_::import_("builtins").attr("ascii")(value);
  throw nb::type_error(
      (std::string(key) + " cannot be " + from_str(shown).substr(0, kLongest)).c_str());
}

void Fields::finish() const {
  for (const auto [key, value] : given_) {
    const std::string name = from_str(key);
    if (std::ranges::count(known_, name) == 0)
      throw nb::type_error(
          ("there is no option '" + name + "'" + did_you_mean(name, known_)).c_str());
  }
}

Options options_from(const nb::dict& given) {
  Fields fields(given);
  Options options;
  for (const Option* option : options_of()) {
    if (!option->keyword.empty()) take_option(fields, *option, options);
  }
  fields.take("_page", options.return_page);
  take_data(fields, options);
  take_callbacks(fields, options);
  fields.finish();
  return options;
}

}  // namespace tensorglass::python
