/* For allocators of our own, which would otherwise hide faults from AddressSanitizer. */
#pragma once

/* clang has this, and gcc lacks it. */
#ifndef __has_feature
#define __has_feature(feature) 0 /* NOLINT(bugprone-reserved-identifier) */
#endif

#if defined(__SANITIZE_ADDRESS__) || __has_feature(address_sanitizer)
#include <sanitizer/asan_interface.h>
enum { IS_SANITIZED = 1 };
#else
#define ASAN_POISON_MEMORY_REGION(address, size) ((void)0)
#define ASAN_UNPOISON_MEMORY_REGION(address, size) ((void)0)
enum { IS_SANITIZED = 0 };
#endif
