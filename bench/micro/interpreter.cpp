// The least firmware that runs a model in TFLite Micro. bench/firmware.py defines the macros.
#include <new>

#include "tensorflow/lite/micro/micro_interpreter.h"
#include "tensorflow/lite/micro/micro_mutable_op_resolver.h"

namespace {

using Resolver = tflite::MicroMutableOpResolver<OPERATOR_COUNT>;

// Neither has a destructor to run at exit, whose code would count.
alignas(Resolver) char resolver_bytes[sizeof(Resolver)];
alignas(tflite::MicroInterpreter) char interpreter_bytes[sizeof(tflite::MicroInterpreter)];

}  // namespace

extern "C" void* micro_start(const void* model, uint8_t* arena, size_t bytes) {
  using namespace tflite;
  Resolver& resolver = *new (resolver_bytes) Resolver;
  ADD_OPERATORS;
  auto* made = new (interpreter_bytes) MicroInterpreter(GetModel(model), resolver, arena, bytes);
  return made->AllocateTensors() == kTfLiteOk ? made : nullptr;
}

extern "C" int micro_run(void* interpreter) {
  return static_cast<tflite::MicroInterpreter*>(interpreter)->Invoke();
}

extern "C" size_t micro_arena_bytes(void* interpreter) {
  return static_cast<tflite::MicroInterpreter*>(interpreter)->arena_used_bytes();
}

extern "C" void micro_fill_inputs(void* interpreter, int (*random)()) {
  auto& made = *static_cast<tflite::MicroInterpreter*>(interpreter);
  for (size_t i = 0; i < made.inputs_size(); ++i) {
    TfLiteTensor& input = *made.input(i);
    const bool floats = input.type == kTfLiteFloat32;
    for (size_t at = 0; at < input.bytes / (floats ? sizeof(float) : 1); ++at) {
      if (floats) input.data.f[at] = static_cast<float>(random() % 801 - 400) / 100;
      if (!floats) input.data.uint8[at] = static_cast<uint8_t>(random());
    }
  }
}
