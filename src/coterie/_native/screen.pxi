cdef extern from "screen/screen.h" nogil:
    int forced_screen_depth, last_screen_depth


def force_screen_depth(int depth):
    """Force a depth in tests. Return the depth of the last screen chosen, and reset it to 0."""
    global forced_screen_depth, last_screen_depth
    cdef int last = last_screen_depth
    forced_screen_depth, last_screen_depth = depth, 0
    return last
