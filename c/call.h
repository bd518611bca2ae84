// What call.c and the Go code share. It is not installed.
#ifndef LOWP_CALL_H
#define LOWP_CALL_H

#include <semaphore.h>

#include "lowp.h"

// The outcome of one call. Go sets it before it returns, or else sets pending and posts done later.
typedef struct reply {
  lowp_status status;
  char *message, *json;  // from malloc, or NULL
  int quiet;             // the last call's texts stay
  int pending;
  sem_t done;
} reply;

// The names of types that callers are given, by lowp.Type. Go writes each once.
extern char type_names[256][64];

#endif
