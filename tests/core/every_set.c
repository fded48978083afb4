/* Fails unless every instruction set of the build can run. The tests pass over those that cannot.
 */
#include <fxq/run.h>
#include <stdio.h>

int main(void) {
    int missing = 0;
    for (int i = 0; fxq_isa_name(i); i++) {
        bool available = fxq_isa_available(fxq_isa_name(i));
        printf("%s: %s\n", fxq_isa_name(i), available ? "to be tested" : "NOT AVAILABLE");
        missing += !available;
    }
    return missing;
}
