// The table of coterie.h, for the program that hands it out.
#pragma once

#include "coterie.h"

extern const coterie_api api_table;

// The threads of a call that names no count, while threadpoolctl sets no limit. At first 1.
void set_default_threads(int n_threads);
