/* The jail's only network interface. */
#pragma once

#include "base/error.h"

/* Brings lo up, and lets the command listen on low ports. Needs /proc and a capability. */
int loopback_up(struct error *err);
