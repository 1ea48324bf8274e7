#ifndef TENSORGLASS_EXPORT_H
#define TENSORGLASS_EXPORT_H

#if defined(__GNUC__)
#define TG_EXPORT __attribute__((visibility("default")))
#else
#define TG_EXPORT
#endif

#endif
