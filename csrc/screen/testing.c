// What tests may set and read of the screen. It is built once, whereas the screen's own files are
// built for each instruction set.
#include "screen/screen.h"

_Atomic int forced_screen_depth;
_Atomic int last_screen_depth;
