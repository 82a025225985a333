// Prints the points of a small band, in the order of their indices.

#include <stdio.h>

#include "band.map.h"

int main(void) {
    band_domain domain;
    if (!band_init(&domain, 5, 2)) return 1;
    for (band_index index = 0; index < domain.count; index++) {
        const band_point point = band_map(&domain, index);
        printf("%d %d\n", point.i, point.j);
    }
    return 0;
}
