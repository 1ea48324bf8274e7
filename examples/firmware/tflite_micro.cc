// Starts a compiled model in TFLite Micro, and runs its self-test.
#include <cstring>

#include "model.h"
#include "tensorflow/lite/micro/micro_interpreter.h"
#include "tensorflow/lite/micro/micro_mutable_op_resolver.h"
#include "tensorflow/lite/micro/micro_resource_variable.h"

alignas(MODEL_ARENA_ALIGNMENT) static uint8_t arena[MODEL_ARENA_BYTES];

// Call this once, after ethosu_init(), with the NPU's interrupt routed to ethosu_irq_handler().
// The interpreter holds the model's state, so keep it for all inferences.
tflite::MicroInterpreter* start_model() {
  static tflite::MicroMutableOpResolver<MODEL_OPERATOR_COUNT> resolver;
  if (!MODEL_ADD_OPERATORS(resolver)) return nullptr;
  auto* allocator = tflite::MicroAllocator::Create(arena, sizeof arena);
  auto* variables = MODEL_VARIABLE_COUNT == 0
                        ? nullptr
                        : tflite::MicroResourceVariables::Create(allocator, MODEL_VARIABLE_COUNT);
  static tflite::MicroInterpreter interpreter(tflite::GetModel(model_data), resolver, allocator,
                                              variables);
  return interpreter.AllocateTensors() == kTfLiteOk ? &interpreter : nullptr;
}

// Run this first, since it expects the initial state.
bool self_test(tflite::MicroInterpreter& interpreter) {
  for (int step = 0; step < MODEL_TEST_STEPS; ++step) {
    for (int i = 0; i < MODEL_INPUT_COUNT; ++i) {
      const size_t bytes = model_inputs[i].bytes;
      std::memcpy(interpreter.input(i)->data.raw, model_test_inputs[i] + step * bytes, bytes);
    }
    if (interpreter.Invoke() != kTfLiteOk) return false;
    for (int i = 0; i < MODEL_OUTPUT_COUNT; ++i) {
      const size_t bytes = model_outputs[i].bytes;
      if (std::memcmp(interpreter.output(i)->data.raw, model_test_outputs[i] + step * bytes, bytes))
        return false;
    }
  }
  return true;
}
