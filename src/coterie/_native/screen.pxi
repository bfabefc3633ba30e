cdef extern from "screen/screen.h" nogil:
    int forced_screen_depth, last_screen_depth


def force_screen_depth(int depth):
    """For tests. Returns the depth of the last screen that was chosen, and forgets that."""
    global forced_screen_depth, last_screen_depth
    cdef int last = last_screen_depth
    forced_screen_depth, last_screen_depth = depth, 0
    return last
