// The module itself, its errors, and text and arrays on their way through.
#include <cstring>

#include "binding.hpp"

namespace tensorglass::python {
namespace {

using Code = nb::dlpack::dtype_code;

constexpr std::pair<Code, std::string_view> kKinds[] = {{Code::Float, "float"},
                                                        {Code::Int, "int"},
                                                        {Code::UInt, "uint"},
                                                        {Code::Bfloat, "bfloat"},
                                                        {Code::Complex, "complex"}};

void raise(const char* name, const Error& error, nb::handle detail = {}) {
  const nb::object type = nb::module_::import_("tensorglass.errors").attr(name);
  // A message is shown, so it holds nothing that a terminal's encoding would refuse.
  const nb::object text = nb::steal(PyUnicode_DecodeUTF8(
      error.what(), static_cast<Py_ssize_t>(std::strlen(error.what())), "backslashreplace"));
  PyErr_SetObject(type.ptr(), (detail ? type(text, detail) : type(text)).ptr());
}

void translate(const std::exception_ptr& thrown, void*) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Unfinished& error) {
    raise("UnfinishedError", error, inference_dict(error.inference()));
  } catch (const Error& error) {
    constexpr const char* kByKind[] = {"NotMetError", "BadInputError", "UnsupportedError",
                                       "InternalError"};
    raise(kByKind[static_cast<int>(error.kind())], error);
  }
}

}  // namespace

Held hold(nb::handle object) {
  return {new nb::object(nb::borrow(object)), [](nb::object* own) {
            if (!nb::is_alive()) return;
            const nb::gil_scoped_acquire held;
            delete own;
          }};
}

nb::str to_str(const std::string& text) {
  PyObject* made = PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "surrogateescape");
  if (!made) throw nb::python_error();
  return nb::steal<nb::str>(made);
}

std::string from_str(nb::handle text) {
  if (!nb::isinstance<nb::str>(text)) throw nb::type_error("a name or a path must be a str");
  const nb::bytes bytes =
      nb::steal<nb::bytes>(PyUnicode_AsEncodedString(text.ptr(), "utf-8", "surrogateescape"));
  if (!bytes.is_valid()) throw nb::python_error();
  if (std::strlen(bytes.c_str()) != bytes.size())
    throw Error(ErrorKind::BadInput, "a name or a path holds a null character");
  return bytes.c_str();
}

nb::dlpack::dtype dtype_of(const std::string& element) {
  if (element == "bool") return nb::dtype<bool>();
  for (const auto& [code, prefix] : kKinds) {
    if (!element.starts_with(prefix) || code == Code::Bfloat) continue;
    const int bits = std::atoi(element.c_str() + prefix.size());
    if (bits == 8 || bits == 16 || bits == 32 || bits == 64)
      return {static_cast<uint8_t>(code), static_cast<uint8_t>(bits), 1};
  }
  throw Error(ErrorKind::Unsupported, "NumPy has no type " + element);
}

std::string element_name(nb::dlpack::dtype dtype) {
  if (dtype == nb::dtype<bool>()) return "bool";
  for (const auto& [code, prefix] : kKinds) {
    if (dtype.code == static_cast<uint8_t>(code) && dtype.lanes == 1)
      return std::string(prefix) + std::to_string(dtype.bits);
  }
  return "of an unknown type";
}

nb::object new_array(const std::string& element, std::span<const int64_t> shape, size_t bytes,
                     void*& data) {
  constexpr auto kAlignment = std::align_val_t{64};
  const nb::dlpack::dtype dtype = dtype_of(element);
  const std::vector<size_t> extents(shape.begin(), shape.end());
  data = operator new(bytes, kAlignment);
  const nb::capsule owner(data, [](void* own) noexcept { operator delete(own, kAlignment); });
  return nb::ndarray<nb::numpy>(data, extents.size(), extents.data(), owner, nullptr, dtype).cast();
}

nb::object to_numpy(const Array& array) {
  void* data = const_cast<void*>(array.data);
  if (!data) return new_array(array.element, array.shape, 0, data);
  const nb::dlpack::dtype dtype = dtype_of(array.element);
  const std::vector<size_t> extents(array.shape.begin(), array.shape.end());
  const nb::capsule owner(new Array(array),
                          [](void* own) noexcept { delete static_cast<Array*>(own); });
  return nb::ndarray<nb::numpy>(data, extents.size(), extents.data(), owner, nullptr, dtype).cast();
}

nb::object copy_to_array(const std::string& element, std::span<const int64_t> shape,
                         const void* data) {
  size_t bytes = dtype_of(element).bits / 8;
  for (const int64_t extent : shape) bytes *= extent;
  void* own = nullptr;
  nb::object array = new_array(element, shape, bytes, own);
  if (bytes > 0) std::memcpy(own, data, bytes);
  return array;
}

}  // namespace tensorglass::python

NB_MODULE(_core, module) {
  using namespace tensorglass::python;
  // A session in a global, or in a traceback, may well outlive the module.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(translate);
  add_commands(module);
  add_language_models(module);
  add_models(module);
  add_sessions(module);
}
