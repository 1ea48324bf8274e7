// Typed results, as tuples with the fields of the classes in tensorglass/model.py.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "binding.hpp"

namespace tensorglass::python {
namespace {

nb::list texts(const std::vector<std::string>& all) {
  nb::list list;
  for (const std::string& text : all) list.append(to_str(text));
  return list;
}

nb::tuple summary_tuple(const Summary& summary) {
  constexpr const char* kPlaces[] = {"npu", "cpu", "application"};
  nb::list layers;
  for (const auto& [name, folded, op, place, reason, rewrites] : summary.layers) {
    layers.append(nb::make_tuple(to_str(name), texts(folded), to_str(op),
                                 kPlaces[static_cast<int>(place)], to_str(reason),
                                 texts(rewrites)));
  }
  nb::object memory = nb::none();
  if (const auto& use = summary.memory) {
    memory = nb::make_tuple(use->sram_bytes, use->arena_bytes, use->constant_bytes,
                            use->command_bytes, use->flash_bytes);
  }
  nb::dict accuracy;
  for (const auto& [name, sqnr_db] : summary.accuracy) accuracy[to_str(name)] = sqnr_db;
  return nb::make_tuple(to_str(summary.target), ports_list(summary.signature.inputs),
                        ports_list(summary.signature.outputs), layers, summary.npu_calls, memory,
                        summary.cycles, accuracy, texts(summary.warnings));
}

/// Calls a member of Model. A model in memory is among the options, under its `path`.
template <class Member>
auto call_on_model(Member member, const nb::str& path, const nb::dict& given) {
  const Model model = Model::from_file(from_str(path));
  const Options options = options_from(given);
  return interruptibly([&] { return (model.*member)(options); });
}

nb::dict files_of(const CompiledModel& compiled) {
  nb::dict files;
  for (const auto& [name, contents] : compiled.files())
    files[to_str(name)] = nb::bytes(contents.data(), contents.size());
  return files;
}

}  // namespace

nb::list ports_list(const std::vector<TensorInfo>& ports) {
  nb::list all;
  for (const TensorInfo& port : ports)
    all.append(nb::make_tuple(to_str(port.name), port.element, port.shape, port.scales,
                              port.zero_points, port.axis));
  return all;
}

void add_models(nb::module_& module) {
  module.def("inspect", [](const nb::str& path, const nb::dict& given) {
    return summary_tuple(call_on_model(&Model::inspect, path, given));
  });
  module.def("compile", [](const nb::str& path, const nb::dict& given) {
    return call_on_model(&Model::compile, path, given);
  });
  nb::class_<CompiledModel>(module, "CompiledModel")
      .def("summary", [](const CompiledModel& self) { return summary_tuple(self.summary()); })
      .def("report",
           [](const CompiledModel& self) {
             return nb::make_tuple(to_str(self.report().text), to_str(self.report().json));
           })
      .def("files", files_of)
      .def("save", [](const CompiledModel& self, const nb::str& folder) {
        const std::string path = from_str(folder);
        interruptibly([&] { self.save(path); });
      });
}

}  // namespace tensorglass::python
