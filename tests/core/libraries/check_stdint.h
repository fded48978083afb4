/* Check's own build makes this header. */
#include <stdint.h>
