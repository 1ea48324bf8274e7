/* Runs a model from C, or from any language that calls C. docs/guides/c-and-cpp.md is the guide.
 *
 * Later releases only add functions and statuses: no struct here changes. No function ends the
 * process; each refuses a null pointer. A session may be called from many threads. */
#ifndef TENSORGLASS_RUNTIME_H
#define TENSORGLASS_RUNTIME_H

#include <stddef.h>
#include <stdint.h>

#include "tensorglass/export.h"

#ifdef __cplusplus
extern "C" {
#endif

/* NOLINTBEGIN: these are C's ways and names. */
typedef enum tg_status {
  TG_OK = 0,
  TG_FAULT = 1,       /* A budget was not met, or the NPU failed. */
  TG_BAD_INPUT = 2,   /* A wrong argument, or a damaged file. */
  TG_UNSUPPORTED = 3, /* A valid model that Tensorglass cannot handle. */
  TG_INTERNAL = 4,
  TG_NO_MEMORY = 5,
  TG_LATE = 6,
  TG_CANCELLED = 7
} tg_status;

typedef struct tg_options tg_options;
typedef struct tg_session tg_session;
/* The inputs and outputs for one set of input shapes. */
typedef struct tg_signature tg_signature;
/* The limits of one inference at a time, and how the last one went. */
typedef struct tg_request tg_request;

/* Elements are dense and in row-major order. The pointers live as long as the signature. */
typedef struct tg_tensor_info {
  const char* name;
  const char* element; /* NumPy's name, such as "float32". */
  const int64_t* shape;
  size_t rank;
  size_t bytes;
  /* real = scale * (stored - zero point): no pair, one, or one for each index of `axis`. */
  const float* scales;
  const int32_t* zero_points;
  size_t scale_count;
  int32_t axis;
} tg_tensor_info;

/* Your memory, at any alignment. Without a shape it has the one that the session was opened with.
 */
typedef struct tg_input {
  const void* data;
  size_t bytes;
  const int64_t* shape;
  size_t rank;
} tg_input;

/* `shape`, unless null, gets the true shape, which may depend on the data. */
typedef struct tg_output {
  void* data;
  size_t bytes;
  int64_t* shape;
  size_t rank;
} tg_output;

typedef void (*tg_note)(void* context, const char* text);

TG_EXPORT const char* tg_version(void);
/* Why this thread's last call failed. The text stays until its next failure. */
TG_EXPORT const char* tg_last_error(void);

TG_EXPORT tg_status tg_options_create(tg_options** options);
/* `name` is a flag of the command without its dashes, such as "target" or "sram". */
TG_EXPORT tg_status tg_options_set(tg_options* options, const char* name, const char* value);
/* `note` gets assumptions and warnings, from one thread at a time, while a session lives. */
TG_EXPORT tg_status tg_options_set_note(tg_options* options, tg_note note, void* context);
TG_EXPORT void tg_options_free(tg_options* options);

/* `path` is a package, a compiled .tflite, or a source model. `options` may be null. */
TG_EXPORT tg_status tg_session_open(const char* path, const tg_options* options,
                                    tg_session** session);
TG_EXPORT void tg_session_close(tg_session* session);
/* The next inference starts from the model's initial state. */
TG_EXPORT tg_status tg_session_reset_state(tg_session* session);

/* Loads the shapes of `inputs`, whose data is looked at only if it decides the outputs' shapes.
 * With no inputs: the first shapes. */
TG_EXPORT tg_status tg_session_prepare(tg_session* session, const tg_input* inputs,
                                       size_t input_count, tg_signature** signature);
TG_EXPORT size_t tg_signature_input_count(const tg_signature* signature);
TG_EXPORT size_t tg_signature_output_count(const tg_signature* signature);
TG_EXPORT tg_status tg_signature_input(const tg_signature* signature, size_t index,
                                       tg_tensor_info* info);
TG_EXPORT tg_status tg_signature_output(const tg_signature* signature, size_t index,
                                        tg_tensor_info* info);
TG_EXPORT void tg_signature_free(tg_signature* signature);

/* `request` may be null. Unless the result is TG_OK, the outputs are not to be used. */
TG_EXPORT tg_status tg_session_run(tg_session* session, const tg_input* inputs, size_t input_count,
                                   const tg_output* outputs, size_t output_count,
                                   tg_request* request);

TG_EXPORT tg_status tg_request_create(tg_request** request);
/* From the start of each run, on the session's clock, which a simulated NPU makes simulated. */
TG_EXPORT tg_status tg_request_set_deadline(tg_request* request, double milliseconds);
/* Any thread may call it. It holds for the present run and all later ones. */
TG_EXPORT tg_status tg_request_cancel(tg_request* request);
/* `name` is a number among the fields of tensorglass::Inference, such as "latency_ms". */
TG_EXPORT tg_status tg_request_figure(const tg_request* request, const char* name, double* value);
/* The plan that ran last. The text lives as long as the session. */
TG_EXPORT const char* tg_request_plan(const tg_request* request);
TG_EXPORT void tg_request_free(tg_request* request);
/* NOLINTEND */

#ifdef __cplusplus
}
#endif

#endif
