// The kernel tests link no library of the host, and their messages are ASCII. So this stands in for
// the one function of utf8proc that src/base/text.cpp calls. No other program may link it.
#include <utf8proc.h>

utf8proc_ssize_t utf8proc_iterate(const utf8proc_uint8_t* text, utf8proc_ssize_t length,
                                  utf8proc_int32_t* point) {
  *point = length > 0 && text[0] < 0x80 ? text[0] : -1;
  return *point < 0 ? UTF8PROC_ERROR_INVALIDUTF8 : 1;
}
