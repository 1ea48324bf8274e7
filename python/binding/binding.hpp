#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <chrono>
#include <memory>

#include "tensorglass/model.hpp"
#include "tensorglass/polling.hpp"

// The module tensorglass._core. The package around it gives its arguments their plain forms.
namespace tensorglass::python {

namespace nb = nanobind;

using Readable = nb::ndarray<nb::ro, nb::c_contig, nb::device::cpu>;

/// A Python object that any thread may copy and drop, without the GIL.
using Held = std::shared_ptr<nb::object>;
Held hold(nb::handle object);

/// These two functions convert strings. Bytes that are not UTF-8, as in some file names, pass
/// through as surrogate escapes.
nb::str to_str(const std::string& text);
std::string from_str(nb::handle text);

/// Reads the entries of a dictionary into fields. An entry that is missing or None leaves its field
/// as it is.
class Fields {
 public:
  explicit Fields(nb::dict given) : given_(std::move(given)) {}

  /// Gives None if the key is missing.
  nb::object operator[](const char* key);
  template <class T>
  void take(const char* key, T& field) {
    const nb::object value = (*this)[key];
    if (!value.is_none() && !read(value, field)) refuse(key, value);
  }
  /// Raises TypeError for an entry that nothing has asked for.
  void finish() const;

 private:
  template <class T>
  static bool read(nb::handle value, T& field) {
    return nb::try_cast(value, field);
  }
  static bool read(nb::handle value, std::string& field);
  /// A single value stands for a list of one.
  static bool read(nb::handle value, std::vector<std::string>& field);
  static bool read(nb::handle value, std::vector<double>& field);
  [[noreturn]] static void refuse(const char* key, nb::handle value);

  nb::dict given_;
  std::vector<std::string> known_;
};

Options options_from(const nb::dict& given);

/// Runs `body` without the GIL, and lets Ctrl-C end it.
template <class Body>
auto interruptibly(const Body& body) {
  using Clock = std::chrono::steady_clock;
  constexpr auto kPeriod = std::chrono::milliseconds(50);
  Clock::time_point next = Clock::now() + kPeriod;
  const nb::gil_scoped_release released;
  const Polling polling([&] {
    if (Clock::now() < next) return;
    next = Clock::now() + kPeriod;
    const nb::gil_scoped_acquire held;
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
  });
  return body();
}

/// Takes NumPy's name of a type, and throws for a type that NumPy lacks.
nb::dlpack::dtype dtype_of(const std::string& element);
std::string element_name(nb::dlpack::dtype dtype);

/// A NumPy array that owns its memory, which is not filled.
nb::object new_array(const std::string& element, std::span<const int64_t> shape, size_t bytes,
                     void*& data);
/// A NumPy array that takes over the memory of `array`, which nothing else may use.
nb::object to_numpy(const Array& array);
/// A NumPy array with a copy of `data`.
nb::object copy_to_array(const std::string& element, std::span<const int64_t> shape,
                         const void* data);

nb::dict inference_dict(const Inference& record);

void add_commands(nb::module_& module);
void add_language_models(nb::module_& module);
void add_models(nb::module_& module);
void add_sessions(nb::module_& module);

}  // namespace tensorglass::python
