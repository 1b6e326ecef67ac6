// Runs one of the scenes of Box2D's testbed without a window: box2d NAME STEPS
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "box2d/box2d.h"

// As much of the testbed as its scenes need.
struct Settings {};

struct Test {
    b2World *m_world = new b2World(b2Vec2(0, -10));
    virtual void Step(Settings &) { m_world->Step(1.0f / 60, 8, 3); }
};

static float RandomFloat(float low, float high) { return low + (high - low) * (rand() % 32768) / 32767; }
static int RegisterTest(const char *, const char *, Test *(*)()) { return 0; }

namespace add_pair {
#include "testbed/tests/add_pair.cpp"
}
namespace pyramid {
#include "testbed/tests/pyramid.cpp"
}
namespace tumbler {
#include "testbed/tests/tumbler.cpp"
}

int main(int count, char **arguments) {
    if (count != 3) return 2;
    auto is = [&](const char *name) { return strcmp(arguments[1], name) == 0; };
    Test *test = is("add-pair") ? add_pair::AddPair::Create() : is("pyramid") ? pyramid::Pyramid::Create() : tumbler::Tumbler::Create();
    Settings settings;
    for (int step = atoi(arguments[2]); step > 0; step--) test->Step(settings);
    for (b2Body *body = test->m_world->GetBodyList(); body; body = body->GetNext())
        printf("%.4f %.4f\n", body->GetPosition().x, body->GetPosition().y);
}
