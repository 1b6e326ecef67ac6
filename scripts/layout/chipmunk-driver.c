/* Runs one of Chipmunk's own benchmarks without a window: chipmunk NUMBER STEPS */
#include <stdio.h>
#include <stdlib.h>

#include "chipmunk/chipmunk.h"

#include "demo/ChipmunkDemo.h"

extern ChipmunkDemo bench_list[];

void ChipmunkDemoDefaultDrawImpl(cpSpace *space) {}
void ChipmunkDemoFreeSpaceChildren(cpSpace *space) {}

static void print_position(cpBody *body, void *unused) {
    cpVect position = cpBodyGetPosition(body);
    printf("%.4f %.4f\n", position.x, position.y);
}

int main(int count, char **arguments) {
    if (count != 3) return 2;
    ChipmunkDemo *benchmark = &bench_list[atoi(arguments[1])];
    cpSpace *space = benchmark->initFunc();
    for (int step = atoi(arguments[2]); step > 0; step--) benchmark->updateFunc(space, benchmark->timestep);
    cpSpaceEachBody(space, print_position, NULL);
    return 0;
}
