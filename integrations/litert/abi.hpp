#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <new>
#include <span>

// The structs of LiteRT's C interface that the delegate uses. No package has the headers. Only the
// order and the types of fields matter, and the tests hold them against the real library.
namespace tensorglass::litert {

enum class Status : int { Ok, Error };

/// A count, and right after it the elements.
template <class T>
struct Array {
  int size;

  std::span<T> items() { return {reinterpret_cast<T*>(this + 1), static_cast<size_t>(size)}; }
};
using Ints = Array<int>;

/// LiteRT calls free() on the arrays that it is given.
template <class Range>
Ints* new_ints(const Range& numbers) {
  auto* made = static_cast<Ints*>(std::malloc(sizeof(int) * (numbers.size() + 1)));
  if (!made) throw std::bad_alloc();
  made->size = static_cast<int>(numbers.size());
  for (size_t i = 0; i < numbers.size(); ++i) made->items()[i] = static_cast<int>(numbers[i]);
  return made;
}

enum class Type : int {
  None,
  Float32,
  Int32,
  Uint8,
  Int64,
  String,
  Bool,
  Int16,
  Complex64,
  Int8,
  Float16,
  Float64
};
enum class Allocation : int { None, ReadOnly };
enum class Quantised : int { No, Affine };
inline constexpr int kLeftOut = -1;

struct Affine {
  Array<float>* scales;
  Ints* zero_points;
  int32_t axis;
};

struct Context;
struct Delegate;

struct Tensor {
  Type type;
  void* data;
  Ints* shape;
  float scale;
  int32_t zero_point;
  Allocation allocation;
  size_t bytes;
  const void* mapping;
  const char* name;
  Delegate* delegate;
  int buffer_handle;
  bool is_stale;
  bool is_variable;
  struct {
    Quantised kind;
    Affine* affine;
  } quantisation;
  void* sparsity;
  Ints* open_shape;  ///< The shape with -1 for each dynamic axis. It may be null or empty.
};

/// Only the first fields of LiteRT's node are declared.
struct Node {
  Ints* inputs;
  Ints* outputs;
  Ints* intermediates;
  Ints* temporaries;
  void* user_data;
  const void* options;
  const void* custom_options;
  int custom_option_bytes;
};

struct Registration {
  void* (*init)(Context*, const char* parameters, size_t);
  void (*free)(Context*, void* user_data);
  Status (*prepare)(Context*, Node*);
  Status (*invoke)(Context*, Node*);
  void (*profiling_string)();
  int32_t code;
  const char* custom_name;
  int version;
  void* external;
  void (*async_kernel)();
  uint64_t in_place;
};

/// What a delegate's kernel is made for.
struct Parameters {
  Delegate* delegate;
  Ints* nodes;
  Ints* inputs;
  Ints* outputs;
};

struct Context {
  size_t tensor_count;
  Status (*execution_plan)(Context*, Ints** plan);
  Tensor* tensors;
  void* subgraph;
  Status (*resize)(Context*, Tensor*, Ints* shape);
  void (*report_error)(Context*, const char* format, ...);
  void (*add_tensors)();
  Status (*node_at)(Context*, int index, Node**, Registration**);
  Status (*replace_nodes)(Context*, Registration, const Ints* nodes, Delegate*);
  int threads;
  void (*external_contexts[2])();
  bool allows_halves;
  void* profiler;
  void (*unused[8])();
  Status (*metadata)(const Context*, const char* name, const char** data, size_t* bytes);
  Status (*acquire_subgraph)(Context*, int index, Context** acquired);
  Status (*release_subgraph)(Context*, int index);
};

struct Delegate {
  /// Without this flag LiteRT first prepares its own kernels, and it has none for an NPU call.
  static constexpr int64_t kAllowsDynamicTensors = 1;

  void* data;
  Status (*prepare)(Context*, Delegate*);
  void (*buffer_functions[3])();
  int64_t flags;
  void* opaque_builder;
};

}  // namespace tensorglass::litert
