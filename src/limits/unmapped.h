/* Memory that a jail can hold without any process mapping it. */
#pragma once

#include "limits/census.h"

/* Adds up the memfds that the processes have open. Slow: it looks at every descriptor. */
uint64_t unmapped_memfd_bytes(int proc, const struct census *census);

/* Adds up the objects in one of the tables of /proc/sysvipc. */
uint64_t unmapped_sysv_bytes(int table);
