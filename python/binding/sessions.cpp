// Sessions and devices. Arrays are used where they lie.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <deque>

#include "results.hpp"
#include "tensorglass/option_text.hpp"

namespace tensorglass::python {
namespace {

using Writable = nb::ndarray<nb::c_contig, nb::device::cpu>;
using Shape = std::vector<int64_t>;

[[noreturn]] void refuse(const std::string& message) { throw Error(ErrorKind::BadInput, message); }

template <class Array>
std::span<const int64_t> shape_of(const Array& array) {
  return {array.shape_ptr(), array.ndim()};
}

template <class Array>
void check_type(const Array& array, const TensorInfo& port, const char* role) {
  if (element_name(array.dtype()) != port.element)
    refuse(std::string(role) + " '" + port.name + "' must be " + port.element +
           ", and the array is " + element_name(array.dtype()));
}

/// The arrays of one inference.
struct Arrays {
  std::vector<Readable> given;
  std::vector<Writable> targets;
  std::vector<nb::object> results;
  std::vector<Shape> true_shapes;
  std::shared_ptr<const Signature> other_signature;
  std::vector<Input> inputs;
  std::vector<Output> outputs;
};

struct Cancellation {
  std::atomic<bool> is_set = false;
};

SessionOptions session_options(const nb::dict& given) {
  Fields fields(given);
  SessionOptions options;
  fields.take("device", options.device);
  fields.take("priority", options.claim.priority);
  fields.take("reserved_share", options.claim.reserved_share);
  fields.take("in_flight", options.in_flight);
  fields.take("cpu_meanwhile", options.cpu_meanwhile);
  if (const nb::object entries = fields["policy"]; !entries.is_none()) {
    Fields own(nb::cast<nb::dict>(entries));
    Policy& policy = options.policy.emplace();
    own.take("preferred", policy.preferred);
    own.take("latency_budget_ms", policy.latency_budget_ms);
    own.take("latency_margin", policy.latency_margin);
    own.take("hot_celsius", policy.hot_celsius);
    own.take("host_hot_celsius", policy.host_hot_celsius);
    own.take("celsius_margin", policy.celsius_margin);
    own.take("low_battery_percent", policy.low_battery_percent);
    own.take("battery_margin", policy.battery_margin);
    own.take("busy_share", policy.busy_share);
    own.take("busy_margin", policy.busy_margin);
    own.take("dwell", policy.dwell);
    own.finish();
  }
  fields.finish();
  return options;
}

class OwnSession {
 public:
  OwnSession(const nb::str& file, const nb::dict& given, const nb::dict& sharing) {
    const std::string path = from_str(file);
    const Options options = options_from(given);
    const SessionOptions own = session_options(sharing);
    session_ = interruptibly([&] { return std::make_unique<Session>(path, options, own); });
    for (const TensorInfo& port : session_->signature().inputs)
      input_names_.push_back(to_str(port.name));
    for (const TensorInfo& port : session_->signature().outputs)
      output_names_.push_back(to_str(port.name));
  }
  OwnSession(const OwnSession&) = delete;
  ~OwnSession() {
    // The destructor waits for any compiling thread, which may need the GIL for a note.
    const nb::gil_scoped_release released;
    session_.reset();
  }

  Session& session() { return *session_; }

  nb::tuple ports(const std::optional<std::vector<Shape>>& shapes) {
    const Signature signature =
        shapes ? *interruptibly([&] { return session_->prepare(*shapes); }) : session_->signature();
    return nb::make_tuple(to_python(signature.inputs), to_python(signature.outputs));
  }

  nb::list run(const nb::dict& feed, const std::optional<nb::dict>& into,
               std::optional<double> deadline_ms, const Cancellation* cancellation) {
    Arrays arrays = bind(feed, into);
    const RunLimits limits{deadline_ms, cancellation ? &cancellation->is_set : nullptr};
    last = interruptibly([&] { return session_->run(arrays.inputs, arrays.outputs, limits); });
    return results_of(arrays);
  }

  nb::list run_many(const std::vector<nb::dict>& feeds, std::optional<double> deadline_ms,
                    const Cancellation* cancellation) {
    std::deque<Arrays> all;
    std::vector<Request> requests;
    for (const nb::dict& feed : feeds) {
      const Arrays& arrays = all.emplace_back(bind(feed, std::nullopt));
      requests.push_back({arrays.inputs,
                          arrays.outputs,
                          {deadline_ms, cancellation ? &cancellation->is_set : nullptr}});
    }
    interruptibly([&] { session_->run_many(requests); });
    nb::list results;
    for (Arrays& arrays : all) results.append(results_of(arrays));
    if (!requests.empty()) last = requests.back().result;
    return results;
  }

  std::optional<Inference> last;

 private:
  static void refuse_unknown(const nb::dict& given, const std::vector<TensorInfo>& ports,
                             const char* role) {
    std::vector<std::string> names;
    for (const TensorInfo& port : ports) names.push_back(port.name);
    for (const auto [key, value] : given) {
      const std::string name = from_str(key);
      if (std::ranges::count(names, name) == 0)
        refuse(std::string("the model has no ") + role + " '" + name + "'" +
               did_you_mean(name, names));
    }
  }

  /// Returns whether the inputs have the shapes that the session was opened with.
  bool bind_inputs(const nb::dict& feed, Arrays& arrays) const {
    const std::vector<TensorInfo>& ports = session_->signature().inputs;
    if (feed.size() > ports.size()) refuse_unknown(feed, ports, "input");
    bool has_first_shapes = true;
    for (size_t i = 0; i < ports.size(); ++i) {
      const nb::object value = nb::borrow(PyDict_GetItem(feed.ptr(), input_names_[i].ptr()));
      if (!value.is_valid())
        refuse_unknown(feed, ports, "input"), refuse("input '" + ports[i].name + "' is missing");
      Readable& array = arrays.given.emplace_back();
      // Only an array that is not contiguous is copied.
      if (value.is_none() || !nb::try_cast(value, array))
        refuse("input '" + ports[i].name +
               "' must be a NumPy or DLPack array of numbers, on the CPU and in its byte order");
      check_type(array, ports[i], "input");
      if (array.ndim() != ports[i].shape.size())
        refuse("input '" + ports[i].name + "' has " + std::to_string(ports[i].shape.size()) +
               " axes, not " + std::to_string(array.ndim()));
      arrays.inputs.push_back({array.data(), array.nbytes(), shape_of(array)});
      has_first_shapes &= std::ranges::equal(shape_of(array), ports[i].shape);
    }
    return has_first_shapes;
  }

  Arrays bind(const nb::dict& feed, const std::optional<nb::dict>& into) {
    Arrays arrays;
    if (!bind_inputs(feed, arrays) || session_->signature().depends_on_data)
      arrays.other_signature = interruptibly([&] { return session_->prepare_for(arrays.inputs); });
    const std::vector<TensorInfo>& ports = signature_of(arrays).outputs;
    if (into) refuse_unknown(*into, ports, "output");
    arrays.true_shapes.resize(ports.size());
    for (size_t i = 0; i < ports.size(); ++i) {
      const TensorInfo& port = ports[i];
      void* data = nullptr;
      if (into && into->contains(output_names_[i])) {
        Writable& target = arrays.targets.emplace_back();
        const nb::object& value = arrays.results.emplace_back((*into)[output_names_[i]]);
        if (value.is_none() || !nb::try_cast(value, target, /*convert=*/false) ||
            !std::ranges::equal(shape_of(target), port.shape))
          refuse("the array for output '" + port.name +
                 "' must be writable, without gaps, and of that output's shape");
        check_type(target, port, "output");
        data = target.data();
      } else {
        arrays.results.push_back(new_array(port.element, port.shape, port.bytes, data));
      }
      arrays.outputs.push_back({data, port.bytes, arrays.true_shapes[i] = port.shape});
    }
    return arrays;
  }

  const Signature& signature_of(const Arrays& arrays) const {
    return arrays.other_signature ? *arrays.other_signature : session_->signature();
  }

  nb::list results_of(const Arrays& arrays) const {
    const std::vector<TensorInfo>& ports = signature_of(arrays).outputs;
    nb::list results;
    for (size_t i = 0; i < ports.size(); ++i) {
      const Shape& shape = arrays.true_shapes[i];
      results.append(shape == ports[i].shape
                         ? arrays.results[i]
                         : copy_to_array(ports[i].element, shape, arrays.outputs[i].data));
    }
    return results;
  }

  std::unique_ptr<Session> session_;
  std::vector<nb::str> input_names_;
  std::vector<nb::str> output_names_;
};

nb::list switches_of(OwnSession& own) {
  nb::list all;
  for (const Switch& change : interruptibly([&] { return own.session().switches(); })) {
    all.append(nb::make_tuple(change.inference, change.at_ms, to_str(change.from),
                              to_str(change.to), name(change.reason), change.keeps_results,
                              to_str(describe(change))));
  }
  return all;
}

void make_device(Device* device, const nb::str& target, const nb::dict& given) {
  Fields fields(given);
  DeviceOptions options;
  fields.take("settings", options.settings);
  fields.take("ambient_celsius", options.ambient_celsius);
  fields.take("seed", options.seed);
  fields.take("threads", options.threads);
  fields.take("retries", options.driver.retries);
  fields.take("aging_ms", options.driver.aging_ms);
  fields.finish();
  new (device) Device(from_str(target), options);
}

}  // namespace

nb::dict inference_dict(const Inference& record) {
  nb::dict all;
  all["outcome"] = name(record.outcome);
  all["plan"] = to_str(record.plan);
  all["error"] = name(record.error);
  for_each_figure(record, [&](const char* key, auto figure) { all[key] = figure; });
  return all;
}

void add_sessions(nb::module_& module) {
  using namespace nb::literals;
  const nb::call_guard<nb::gil_scoped_release> released;
  nb::class_<Cancellation>(module, "Cancellation")
      .def(nb::init<>())
      .def("cancel", [](Cancellation& own) { own.is_set = true; });
  nb::class_<Device>(module, "Device")
      .def("__init__", make_device)
      .def("set_ambient", &Device::set_ambient, released)
      .def("set_bus_traffic", &Device::set_bus_traffic, released)
      .def("inject", &Device::inject, released)
      .def("set_fault_rate", &Device::set_fault_rate, released)
      .def("update_firmware", &Device::update_firmware, released)
      .def("idle", &Device::idle, released)
      .def("read_register", &Device::read_register, released);
  nb::class_<OwnSession>(module, "Session")
      .def(nb::init<const nb::str&, const nb::dict&, const nb::dict&>())
      .def("ports", &OwnSession::ports, "shapes"_a.none())
      .def("run", &OwnSession::run, "feed"_a, "into"_a.none(), "deadline_ms"_a.none(),
           "cancellation"_a.none())
      .def("run_many", &OwnSession::run_many, "feeds"_a, "deadline_ms"_a.none(),
           "cancellation"_a.none())
      .def("last",
           [](const OwnSession& own) {
             return own.last ? nb::object(inference_dict(*own.last)) : nb::none();
           })
      .def(
          "reset_state", [](OwnSession& own) { own.session().reset_state(); }, released)
      .def("switches", switches_of);
}

}  // namespace tensorglass::python
