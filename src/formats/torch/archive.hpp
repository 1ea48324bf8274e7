#pragma once

#include <concepts>
#include <map>
#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "data/zip.hpp"
#include "graph/tensor.hpp"

namespace tg::torch {

template <class T, class = void>
struct StrictConversion : nlohmann::adl_serializer<T> {};

/// The library would cast a real to an integer, which is undefined where it is out of range.
template <class T>
  requires std::signed_integral<T>
struct StrictConversion<T> : nlohmann::adl_serializer<T> {
  static void from_json(const auto& json, T& value) {
    if (json.is_number_float()) bad_input("it has {} in the place of an integer", json.dump());
    nlohmann::from_json(json, value);
  }
};

/// A missing key or a wrong type throws the library's exception, which read() turns into bad input.
using Json = nlohmann::basic_json<std::map, std::vector, std::string, bool, int64_t, uint64_t,
                                  double, std::allocator, StrictConversion>;

/// The DType that stands for a ScalarType of the schema; Unsupported if there is none. bfloat16
/// widens to float32.
DType dtype_of(const Json& scalar_type);

/// The files within a .pt2 archive, whose contents must outlive this.
class Archive {
 public:
  explicit Archive(ByteSpan contents);

  /// The ExportedProgram.
  const Json& program() const { return program_; }
  /// A parameter, a buffer or a constant, by its name in the module.
  Tensor tensor(const std::string& name);

 private:
  Bytes unpack(const std::string& path);
  Json parse(const std::string& path);

  ZipReader zip_;
  /// The entries by their paths below the archive's one folder.
  std::map<std::string, const ZipReader::Entry*> entries_;
  /// How much more may be unpacked.
  uint64_t room_;
  Json program_;
  /// The descriptions of the tensors, by the folder that holds them.
  std::map<std::string, Json> configs_;
};

/// The path of an entry below the archive's one folder.
std::string inner_path(const ZipReader::Entry& entry);

}  // namespace tg::torch
