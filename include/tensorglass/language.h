/* Runs a language model from C. docs/guides/language.md is the guide, and the rules of runtime.h
 * hold. A model writes one text at a time, and is for one thread at a time. */
#ifndef TENSORGLASS_LANGUAGE_H
#define TENSORGLASS_LANGUAGE_H

#include "tensorglass/runtime.h"

#ifdef __cplusplus
extern "C" {
#endif

/* NOLINTBEGIN: these are C's ways and names. */
typedef struct tg_language_model tg_language_model;

typedef struct tg_message {
  const char* role;
  const char* content;
} tg_message;

/* Text in UTF-8 that also ends in a zero. It stays until the next call with its model. */
typedef struct tg_text {
  const char* data;
  size_t bytes;
} tg_text;

/* `options` may be null in all of these. Opening takes "threads" and "context" from them, and
 * starting takes the other flags of `generate`. */
TG_EXPORT tg_status tg_language_open(const char* path, const tg_options* options,
                                     tg_language_model** model);
TG_EXPORT void tg_language_close(tg_language_model* model);

TG_EXPORT tg_status tg_language_start(tg_language_model* model, const char* prompt,
                                      const tg_options* options);
TG_EXPORT tg_status tg_language_start_chat(tg_language_model* model, const tg_message* messages,
                                           size_t count, const tg_options* options);
/* Computes a token, and gives the text that has become final with it, which may be empty. Once the
 * text has ended, `text->data` is null. */
TG_EXPORT tg_status tg_language_next(tg_language_model* model, tg_text* text);
/* `name` is a number among the fields of tensorglass::Generation, such as "tokens_per_second", or
 * "tokens" for their count. */
TG_EXPORT tg_status tg_language_figure(const tg_language_model* model, const char* name,
                                       double* value);
/* NOLINTEND */

#ifdef __cplusplus
}
#endif

#endif
