/* classify MODEL INPUT: prints the best class for one input, given as a file of raw elements. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tensorglass/runtime.h>

static void check(tg_status status) {
  if (status == TG_OK) return;
  fprintf(stderr, "%s\n", tg_last_error());
  exit(status);
}

int main(int argc, char** argv) {
  if (argc != 3) return fprintf(stderr, "usage: classify MODEL INPUT\n"), 2;
  tg_session* session;
  tg_signature* signature;
  tg_request* request;
  tg_tensor_info in;
  tg_tensor_info out;
  check(tg_session_open(argv[1], NULL, &session));
  check(tg_session_prepare(session, NULL, 0, &signature));
  check(tg_signature_input(signature, 0, &in));
  check(tg_signature_output(signature, 0, &out));
  if (strcmp(out.element, "float32") != 0) return fprintf(stderr, "the scores are no floats\n"), 2;

  void* image = malloc(in.bytes);
  float* scores = malloc(out.bytes);
  FILE* file = fopen(argv[2], "rb");
  if (!image || !scores || !file || fread(image, 1, in.bytes, file) != in.bytes)
    return fprintf(stderr, "%s must hold %zu bytes\n", argv[2], in.bytes), 2;
  fclose(file);

  const tg_input input = {.data = image, .bytes = in.bytes};
  const tg_output output = {.data = scores, .bytes = out.bytes};
  double latency;
  check(tg_request_create(&request));
  check(tg_request_set_deadline(request, 1000));
  check(tg_session_run(session, &input, 1, &output, 1, request));
  check(tg_request_figure(request, "latency_ms", &latency));

  size_t best = 0;
  for (size_t i = 1; i < out.bytes / sizeof(float); ++i) best = scores[i] > scores[best] ? i : best;
  printf("class %zu, from plan %s in %.3f ms\n", best, tg_request_plan(request), latency);

  free(image);
  free(scores);
  tg_request_free(request);
  tg_signature_free(signature);
  tg_session_close(session);
  return 0;
}
