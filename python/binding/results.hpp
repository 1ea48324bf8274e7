#pragma once

#include "binding.hpp"
#include "tensorglass/comparing.hpp"

// Converts typed results to the classes of the same names in tensorglass/results.py, and back.
namespace tensorglass::python {

/// Makes dictionaries and lists. Bytes that are not UTF-8 are replaced, as they are in the JSON.
nb::object to_python(const JsonValue& value);
nb::object to_python(const std::vector<TensorInfo>& tensors);
nb::object to_python(const Generation& generation);
/// Gives the arguments of the class tensorglass.Report.
nb::object to_python(const Report& report);

/// A row travels between processes as a tuple, which pickle takes.
nb::object to_python(const RowResult& row);
RowResult row_from(nb::handle row);

}  // namespace tensorglass::python
