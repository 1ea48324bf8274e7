// The class behind tensorglass.CompiledModel.
#include "results.hpp"

namespace tensorglass::python {
namespace {

nb::dict files_of(const CompiledModel& compiled) {
  nb::dict files;
  for (const auto& [name, contents] : compiled.files())
    files[to_str(name)] = nb::bytes(contents.data(), contents.size());
  return files;
}

}  // namespace

void add_models(nb::module_& module) {
  // A model in memory is among the options, under its `path`.
  module.def("compile", [](const nb::str& path, const nb::dict& given) {
    const Model model = Model::from_file(from_str(path));
    const Options options = options_from(given);
    return interruptibly([&] { return model.compile(options); });
  });
  nb::class_<CompiledModel>(module, "CompiledModel")
      .def("report", [](const CompiledModel& self) { return to_python(self.report()); })
      .def("files", files_of)
      .def("save", [](const CompiledModel& self, const nb::str& folder) {
        const std::string path = from_str(folder);
        interruptibly([&] { self.save(path); });
      });
}

}  // namespace tensorglass::python
