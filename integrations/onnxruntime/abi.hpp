#pragma once

#include <cstddef>
#include <cstdint>
#include <stdexcept>

// The part of ONNX Runtime's C interface that the plugin uses, as of its version 23. No package
// that pip or Debian installs has the headers. The interface only ever grows at its ends, so a
// function goes by its place in the table; the tests hold each against the real library.
namespace tensorglass::ort {

inline constexpr uint32_t kVersion = 23;

struct Attribute;
struct Device;
struct EpDevice;
struct Graph;
struct KernelContext;
struct Logger;
struct Node;
struct Pairs;
struct SessionOptions;
struct Status;
struct SupportInfo;
struct TensorType;
struct TypeInfo;
struct Value;
struct ValueInfo;

using Table = void (*const*)();

struct ApiBase {
  Table (*api)(uint32_t version);
  const char* (*version)();
};

enum class AttributeType : int {
  Undefined,
  Int,
  Ints,
  Float,
  Floats,
  String,
  Strings,
  Graph,
  Tensor
};
enum class Severity : int { Info = 1, Warning = 2 };
inline constexpr int kCpuDevice = 0;
inline constexpr int kFail = 1;
inline constexpr int kInvalidArgument = 2;

struct FusionOptions {
  uint32_t version = kVersion;
  bool drops_constants = true;
};

/// Set once, when the library is registered.
inline Table table = nullptr;

/// A function of the table that cannot fail.
template <int kPlace, class Result, class... Arguments>
struct Plain {
  Result operator()(Arguments... arguments) const {
    return reinterpret_cast<Result (*)(Arguments...)>(table[kPlace])(arguments...);
  }
};

inline constexpr Plain<0, Status*, int, const char*> kCreateStatus;
inline constexpr Plain<2, const char*, const Status*> kErrorMessage;
inline constexpr Plain<93, void, Status*> kReleaseStatus;
inline constexpr Plain<96, void, Value*> kReleaseValue;
inline constexpr Plain<99, void, TensorType*> kReleaseTensorType;
inline constexpr Plain<298, void, const Pairs*, const char* const**, const char* const**, size_t*>
    kPairs;
inline constexpr Plain<300, void, Pairs*> kReleasePairs;
inline constexpr Plain<307, int, const Device*> kDeviceType;
inline constexpr Plain<317, Table> kEpTable;

inline void check(Status* status) {
  if (!status) return;
  const std::runtime_error error(kErrorMessage(status));
  kReleaseStatus(status);
  throw std::runtime_error(error);
}

/// A function of the table that returns a status. A failure is thrown.
template <int kPlace, class... Arguments>
struct Checked {
  void operator()(Arguments... arguments) const { check(try_to(arguments...)); }
  Status* try_to(Arguments... arguments) const {
    return Plain<kPlace, Status*, Arguments...>()(arguments...);
  }
};

/// A function of the table that gives a property of an object.
template <int kPlace, class Object, class Result>
struct Getter {
  Result operator()(Object* object) const {
    Result result{};
    Checked<kPlace, Object*, Result*>()(object, &result);
    return result;
  }
};

inline constexpr Getter<51, Value, void*> kMutableData;
inline constexpr Getter<55, const TypeInfo, const TensorType*> kAsTensorType;
inline constexpr Getter<60, const TensorType, int> kElementType;
inline constexpr Getter<61, const TensorType, size_t> kRank;
inline constexpr Checked<62, const TensorType*, int64_t*, size_t> kExtents;
inline constexpr Getter<65, const Value, TensorType*> kTypeOfValue;
inline constexpr Checked<90, const KernelContext*, size_t, const Value**> kKernelInput;
inline constexpr Checked<91, KernelContext*, size_t, const int64_t*, size_t, Value**> kKernelOutput;
inline constexpr Checked<247, const Logger*, Severity, const char*, const char*, int, const char*>
    kLog;
inline constexpr Checked<272, const Attribute*, AttributeType, void*, size_t, size_t*>
    kReadAttribute;
inline constexpr Getter<289, const ValueInfo, const char*> kValueName;
inline constexpr Checked<290, const ValueInfo*, const TypeInfo**> kValueType;
inline constexpr Getter<318, const Value, size_t> kByteSize;
inline constexpr Getter<326, const ValueInfo, const Value*> kInitialiser;
inline constexpr Getter<330, const ValueInfo, bool> kIsGraphOutput;
inline constexpr Getter<331, const ValueInfo, bool> kIsConstant;
inline constexpr Getter<336, const Graph, size_t> kOpsetCount;
inline constexpr Checked<337, const Graph*, const char**, int64_t*, size_t> kOpsets;
inline constexpr Getter<344, const Graph, size_t> kNodeCount;
inline constexpr Checked<345, const Graph*, const Node**, size_t> kNodes;
inline constexpr Getter<346, const Graph, const Node*> kParentNode;
inline constexpr Getter<349, const Node, const char*> kNodeName;
inline constexpr Getter<350, const Node, const char*> kOperator;
inline constexpr Getter<351, const Node, const char*> kDomain;
inline constexpr Getter<353, const Node, size_t> kInputCount;
inline constexpr Checked<354, const Node*, const ValueInfo**, size_t> kInputs;
inline constexpr Getter<355, const Node, size_t> kOutputCount;
inline constexpr Checked<356, const Node*, const ValueInfo**, size_t> kOutputs;
inline constexpr Getter<359, const Node, size_t> kAttributeCount;
inline constexpr Checked<360, const Node*, const Attribute**, size_t> kAttributes;
inline constexpr Getter<362, const Attribute, Value*> kAttributeTensor;
inline constexpr Getter<363, const Attribute, AttributeType> kAttributeType;
inline constexpr Getter<364, const Attribute, const char*> kAttributeName;
inline constexpr Getter<368, const Node, const char*> kProviderOfNode;
inline constexpr Getter<378, const Value, const void*> kData;
inline constexpr Getter<379, const SessionOptions, Pairs*> kConfigEntries;

// What a plugin implements. ONNX Runtime reads no field that is newer than `version`.

struct ComputeInfo {
  uint32_t version = kVersion;
  Status* (*create_state)(ComputeInfo*, void* context, void** state) = nullptr;
  Status* (*compute)(ComputeInfo*, void* state, KernelContext*) = nullptr;
  void (*release_state)(ComputeInfo*, void* state) = nullptr;
};

struct Provider {
  uint32_t version = kVersion;
  const char* (*name)(const Provider*) = nullptr;
  Status* (*claim)(Provider*, const Graph*, SupportInfo*) = nullptr;
  Status* (*compile)(Provider*, const Graph**, const Node** fused, size_t count, ComputeInfo**,
                     Node** contexts) = nullptr;
  void (*release_infos)(Provider*, ComputeInfo**, size_t count) = nullptr;
  Status* (*preferred_layout)(Provider*, int* layout) = nullptr;
  void (*optional[26])() = {};
};

struct Factory {
  uint32_t version = kVersion;
  const char* (*name)(const Factory*) = nullptr;
  const char* (*vendor)(const Factory*) = nullptr;
  Status* (*devices)(Factory*, const Device* const*, size_t count, EpDevice**, size_t room,
                     size_t* made) = nullptr;
  Status* (*create)(Factory*, const Device* const*, const Pairs* const*, size_t count,
                    const SessionOptions*, const Logger*, Provider**) = nullptr;
  void (*release)(Factory*, Provider*) = nullptr;
  uint32_t (*vendor_id)(const Factory*) = nullptr;
  const char* (*plugin_version)(const Factory*) = nullptr;
  void (*validate_compiled_model)() = nullptr;
  Status* (*create_allocator)(Factory*, const void* memory, const Pairs*,
                              void** allocator) = nullptr;
  void (*release_allocator)(Factory*, void* allocator) = nullptr;
  Status* (*create_data_transfer)(Factory*, void** transfer) = nullptr;
  bool (*is_stream_aware)(const Factory*) = nullptr;
  void (*optional[19])() = {};
};

inline EpDevice* create_ep_device(Factory* factory, const Device* device) {
  EpDevice* made = nullptr;
  using Function = Status* (*)(Factory*, const Device*, const Pairs*, const Pairs*, EpDevice**);
  check(reinterpret_cast<Function>(kEpTable()[0])(factory, device, nullptr, nullptr, &made));
  return made;
}

inline void fuse(SupportInfo* info, const Node* const* nodes, size_t count) {
  const FusionOptions options;
  using Function = Status* (*)(SupportInfo*, const Node* const*, size_t, const FusionOptions*);
  check(reinterpret_cast<Function>(kEpTable()[2])(info, nodes, count, &options));
}

}  // namespace tensorglass::ort
